"""What a kernel knows of its launch, and what it asks of the launcher."""

from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from tilewright.dialects.cpu.syntax import CpuOp, numbers_of
from tilewright.dialects.forms import require
from tilewright.dialects.tts.index_lists import INDEX, STATIC_LIST


@irdl_op_definition
class ProgramsOp(CpuOp):
    """The range of program numbers that this call of the kernel runs. After blockify they count groups."""

    name = "cpu.programs"

    first = result_def(INDEX)
    end = result_def(INDEX)

    traits = traits_def(Pure())


@irdl_op_definition
class ProgramOp(CpuOp):
    """Starts the program with this number, and gives its ids. `order` has the axes, the fastest first."""

    name = "cpu.program"

    number = operand_def(INDEX)
    order_array = prop_def(STATIC_LIST, prop_name="order")
    x = result_def(i32)
    y = result_def(i32)
    z = result_def(i32)

    @property
    def order(self) -> tuple[int, ...]:
        return numbers_of(self, "order")

    def verify_(self) -> None:
        require(sorted(self.order) == [0, 1, 2], "the order must name each axis once")


@irdl_op_definition
class PollOp(CpuOp):
    """Counts `work`, and now and then asks whether to stop: for Ctrl-C, or for another thread's failure."""

    name = "cpu.poll"

    work = prop_def(IntegerAttr)


@irdl_op_definition
class WaitOp(CpuOp):
    """Now and then tells the launcher the count of its loop's trips, and how many of the last were idle."""

    name = "cpu.wait"

    trips = operand_def(i64)
    idle_trips = operand_def(i64)


@irdl_op_definition
class FenceOp(CpuOp):
    """No access moves across it. A volatile load stands between two."""

    name = "cpu.fence"


@irdl_op_definition
class ForecastOp(CpuOp):
    """A guess at how far `position` will have moved when this op next runs, from how it has moved so far."""

    name = "cpu.forecast"

    position = operand_def(INDEX)
    step = result_def(INDEX)
