// The start of a back end: a transform-dialect schedule that fuses, tiles and vectorises the linalg output.
// It is written for the kernels in autotune_matmul.py and softmax.py. docs/linalg.md has the commands.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %functions = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op

    // Softmax's division computes its weights again, a vector at a time. Then only the sum needs them, and
    // elementwise fusion takes them into that. They are never stored.
    %consumers = transform.collect_matching @ends_a_chain in %functions : (!transform.any_op) -> !transform.any_op
    %tiles, %fused_loops = transform.structured.fuse %consumers tile_sizes [16]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %reductions = transform.structured.match ops{["linalg.reduce"]} in %functions : (!transform.any_op) -> !transform.any_op
    %generics = transform.structured.generalize %reductions : (!transform.any_op) -> !transform.any_op
    %fused = transform.apply_registered_pass "linalg-fuse-elementwise-ops" to %functions
        : (!transform.any_op) -> !transform.any_op

    %tiled = transform.foreach_match in %fused
        @is_matmul -> @tile_matmul, @is_long_row -> @tile_row, @is_fill_of_rows -> @tile_rows
        : (!transform.any_op) -> !transform.any_op
    %vectorized = transform.structured.vectorize_children_and_apply_patterns %tiled
        : (!transform.any_op) -> !transform.any_op

    // Accumulators stay in vectors for the whole of their loop.
    %loops = transform.structured.match ops{["scf.for"]} in %vectorized : (!transform.any_op) -> !transform.any_op
    transform.apply_cse to %vectorized : !transform.any_op
    transform.apply_licm to %loops : !transform.any_op
    transform.loop.hoist_loop_invariant_subsets %loops : !transform.any_op
    transform.apply_patterns to %vectorized {
      transform.apply_patterns.vector.lower_contraction lowering_strategy = outerproduct
    } : !transform.any_op
    transform.yield
  }

  transform.named_sequence @is_matmul(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.operation_name %op ["linalg.matmul"] : !transform.any_op
    transform.yield %op : !transform.any_op
  }

  // A register tile of 4 x 16, and one step along k.
  transform.named_sequence @tile_matmul(%op: !transform.any_op {transform.consumed}) {
    %tile, %loops:3 = transform.structured.tile_using_for %op tile_sizes [4, 16, 1]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }

  // An elementwise op on a row, whose first operand comes from another.
  transform.named_sequence @ends_a_chain(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.operation_name %op ["linalg.generic"] : !transform.any_op
    transform.match.structured %op : !transform.any_op {
    ^bb0(%structured: !transform.any_op):
      transform.match.structured.dim %structured[all] {parallel} : !transform.any_op
    }
    %row = transform.include @is_long_row failures(propagate) (%op) : (!transform.any_op) -> !transform.any_op
    %producer = transform.get_producer_of_operand %op[0] : (!transform.any_op) -> !transform.any_op
    transform.match.operation_name %producer ["linalg.generic"] : !transform.any_op
    transform.yield %op : !transform.any_op
  }

  transform.named_sequence @is_long_row(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.structured %op : !transform.any_op {
    ^bb0(%structured: !transform.any_op):
      %loops = transform.match.structured.rank %structured : (!transform.any_op) -> !transform.param<i64>
      %one = transform.param.constant 1 : i64 -> !transform.param<i64>
      transform.match.param.cmpi eq %loops, %one : !transform.param<i64>
      %length = transform.match.structured.dim %structured[0] : (!transform.any_op) -> !transform.param<i64>
      %lanes = transform.param.constant 16 : i64 -> !transform.param<i64>
      transform.match.param.cmpi gt %length, %lanes : !transform.param<i64>
    }
    transform.yield %op : !transform.any_op
  }

  transform.named_sequence @tile_row(%op: !transform.any_op {transform.consumed}) {
    %tile, %loop = transform.structured.tile_using_for %op tile_sizes [16]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }

  transform.named_sequence @is_fill_of_rows(%op: !transform.any_op {transform.readonly}) -> !transform.any_op {
    transform.match.operation_name %op ["linalg.fill"] : !transform.any_op
    transform.match.structured %op : !transform.any_op {
    ^bb0(%structured: !transform.any_op):
      %loops = transform.match.structured.rank %structured : (!transform.any_op) -> !transform.param<i64>
      %two = transform.param.constant 2 : i64 -> !transform.param<i64>
      transform.match.param.cmpi eq %loops, %two : !transform.param<i64>
    }
    transform.yield %op : !transform.any_op
  }

  transform.named_sequence @tile_rows(%op: !transform.any_op {transform.consumed}) {
    %tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [1, 16]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
