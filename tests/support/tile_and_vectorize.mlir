// Tiles every linalg op along each of its loops, and gives the function to upstream's stock vectoriser.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled = transform.foreach_match in %functions
        @has_one_loop -> @tile_one_loop, @has_two_loops -> @tile_two_loops, @has_more_loops -> @tile_three_loops
        : (!transform.any_op) -> !transform.any_op
    %vectorized = transform.structured.vectorize_children_and_apply_patterns %tiled
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }

  transform.named_sequence @has_one_loop(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.structured %op : !transform.any_op {
    ^bb0(%structured: !transform.any_op):
      %loops = transform.match.structured.rank %structured : (!transform.any_op) -> !transform.param<i64>
      %wanted = transform.param.constant 1 : i64 -> !transform.param<i64>
      transform.match.param.cmpi eq %loops, %wanted : !transform.param<i64>
    }
    transform.yield %op : !transform.any_op
  }

  transform.named_sequence @has_two_loops(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.structured %op : !transform.any_op {
    ^bb0(%structured: !transform.any_op):
      %loops = transform.match.structured.rank %structured : (!transform.any_op) -> !transform.param<i64>
      %wanted = transform.param.constant 2 : i64 -> !transform.param<i64>
      transform.match.param.cmpi eq %loops, %wanted : !transform.param<i64>
    }
    transform.yield %op : !transform.any_op
  }

  transform.named_sequence @has_more_loops(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.structured %op : !transform.any_op {
    ^bb0(%structured: !transform.any_op):
      %loops = transform.match.structured.rank %structured : (!transform.any_op) -> !transform.param<i64>
      %wanted = transform.param.constant 3 : i64 -> !transform.param<i64>
      transform.match.param.cmpi ge %loops, %wanted : !transform.param<i64>
    }
    transform.yield %op : !transform.any_op
  }

  transform.named_sequence @tile_one_loop(%op: !transform.any_op {transform.consumed}) {
    %tiled, %loops:1 = transform.structured.tile_using_for %op tile_sizes [8]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }

  transform.named_sequence @tile_two_loops(%op: !transform.any_op {transform.consumed}) {
    %tiled, %loops:2 = transform.structured.tile_using_for %op tile_sizes [2, 4]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }

  transform.named_sequence @tile_three_loops(%op: !transform.any_op {transform.consumed}) {
    %tiled, %loops:3 = transform.structured.tile_using_for %op tile_sizes [2, 2, 4]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
