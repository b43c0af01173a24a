"""The names that values keep from the text."""

import tilewright


def test_a_numbered_underscore_can_be_copied():
    module = tilewright.parse("tt.func @k() {\n  %_1 = tt.get_program_id x : i32\n  tt.return\n}")
    assert "%0 = tt.get_program_id" in str(module.clone())
