"""Small random changes to IR text, and what the compiler owes to the result."""

import re
from functools import cache
from io import BytesIO
from random import Random

from support.corpus import ROOT, SHARED

import tilewright
from tilewright.syntax.reader import read_stream
from tilewright.targets import Options
from tilewright.targets.driver import compile_module, load_module

_LONGEST = 5000
_TRITON_TARGETS = ["tts", "linalg", "linalg", "llvm", "llvm", "cpp", "reference", "native"]
_PTO_TARGETS = ["pto", "cpp", "cpp", "ascend"]
_TOKEN = re.compile(
    r'"[^"\n]*"|[%^@#!][\w.$#-]+|-?\d+(?:\.\d+(?:e[+-]?\d+)?)?|(?<=\d)x|[A-Za-z_][\w.]*|->|\S'
)
_NUMBERS = "0 1 -1 2 3 7 16 33 64 4096 65536 2147483647 -2147483648 4294967296 99999999999999999999 0.5 1e400"
_ELEMENTS = "i1 i8 i16 i32 i64 f16 bf16 f32 f64 f8E5M2 index ui32 si8 i7 i128 i0 tf32 f80 f4E2M1FN none"
_STRINGS = ['""', '"\\00\\22\\\\"', '"é*/\\0A"', '"%s%n"', '"\\FF"']
_OP_FAMILIES = (
    "arith.addi arith.muli arith.divsi arith.remui arith.shli arith.minsi arith.ceildivsi arith.addf",
    "arith.addf arith.divf arith.remf arith.maximumf arith.minnumf math.powf math.atan2",
    "arith.extsi arith.extui arith.trunci arith.sitofp arith.fptoui arith.extf arith.truncf arith.bitcast "
    "arith.index_cast",
    "math.exp math.log math.sin math.sqrt math.absf math.absi math.ctlz math.erfc arith.negf",
    "tt.splat tt.broadcast tt.reshape tt.bitcast tt.unsplat tt.int_to_ptr tt.ptr_to_int",
)


@cache
def _kind(token):
    if re.match(r"-?\d", token):
        return "number"
    if token in _ELEMENTS.split():
        return "element"
    if token[0].isalpha():
        return "op" if "." in token else "word"
    return token[0] if token[0] in '"%^@#!' else "punctuation"


def _substitute(token, tokens, random):
    """A token that could stand in the same place."""
    kind = _kind(token)
    stock = {"number": _NUMBERS.split(), "element": _ELEMENTS.split(), '"': _STRINGS}.get(kind)
    stock = next((family.split() for family in _OP_FAMILIES if token in family.split()), stock)
    if stock and random.random() < 0.7:
        return random.choice(stock)
    return random.choice([other[0] for other in tokens if _kind(other[0]) == kind])


def _pick_token(tokens, random):
    """Each kind is as likely as another, or most changes would hit punctuation."""
    kind = random.choice(sorted({_kind(token[0]) for token in tokens}))
    return random.choice([token for token in tokens if _kind(token[0]) == kind])


def _replace_token(text, tokens, random):
    token = _pick_token(tokens, random)
    return text[: token.start()] + _substitute(token[0], tokens, random) + text[token.end() :]


def _replace_everywhere(text, tokens, random):
    """This often leaves the text valid, so that the passes get it."""
    old = random.choice(
        [token for token in tokens if _kind(token[0]) in ("number", "element", "op")] or tokens
    )[0]
    new = _substitute(old, tokens, random)
    return _TOKEN.sub(lambda token: new if token[0] == old else token[0], text)


def _drop_or_repeat_tokens(text, tokens, random):
    first = random.randrange(len(tokens))
    start, end = tokens[first].start(), tokens[min(first + random.randrange(4), len(tokens) - 1)].end()
    return text[:start] + text[start:end] * random.choice([0, 0, 2, 200]) + text[end:]


def _move_line(text, tokens, random):
    lines = text.split("\n")
    at = random.randrange(len(lines))
    line = lines[at] if random.random() < 0.3 else lines.pop(at)
    if random.random() < 0.6:
        lines.insert(random.randint(0, len(lines)), line)
    return "\n".join(lines)


def _damage_characters(text, tokens, random):
    at = random.randrange(len(text))
    junk = random.choice('\0\r\t"\\<>(){}[]%?*é\u2028\ufeff\udcff²')
    return text[:at] + random.choice(["", junk + text[at:], junk + text[at + 1 :]])


_MUTATIONS = (
    *[_replace_token, _replace_everywhere] * 3,
    _drop_or_repeat_tokens,
    _move_line,
    _damage_characters,
)


def mutate(text, random):
    """Text that differs from `text` in one way or a few."""
    changed, count = text, random.choice([1, 1, 1, 2, 3])
    while (count > 0 or changed == text) and (tokens := list(_TOKEN.finditer(changed))):
        changed, count = random.choice(_MUTATIONS)(changed, tokens, random), count - 1
    return changed


@cache
def _originals(is_pto):
    """Our own examples and tests, and the shared inputs where they are present."""
    folders = ROOT / "examples", ROOT / "tests/filecheck", SHARED
    paths = sorted(
        path
        for folder in folders
        for suffix in ("ttir", "mlir", "pto")
        for path in folder.rglob(f"*.{suffix}")
    )
    pieces = (piece for path in paths for piece in path.read_text().split("// -----"))
    texts = (
        "".join(line for line in piece.splitlines(True) if not line.lstrip().startswith("//"))
        for piece in pieces
    )
    marks = ("pto.",) if is_pto else ("tt.func", "tts.")
    return [text for text in texts if len(text) < _LONGEST and any(mark in text for mark in marks)]


def mutated_input(seed):
    """The arguments of `compile_or_refuse`."""
    random = Random(seed)
    is_pto = random.random() < 0.35
    text = mutate(random.choice(_originals(is_pto)), random)
    if is_pto:
        return text, random.choice(_PTO_TARGETS), 1
    return text, random.choice(_TRITON_TARGETS), random.choice([1, 1, 1, 3])


def compile_or_refuse(text, target, blockify):
    """How far `text` gets. `target` is a level or an engine. A refusal is one line that names a place."""
    stream, stage = BytesIO(text.encode(errors="surrogateescape")), "refused by the reader"
    try:
        module = tilewright.parse(read_stream(stream, "input"))
        stage = "refused later"
        if target in ("reference", "native", "ascend"):
            load_module(module, target, Options(blockify=blockify))
            return "compiled"
        output = compile_module(module, target, Options(blockify=blockify))
    except tilewright.Error as error:
        assert error.position or stage == "refused later", f"no position: {error}"
        assert len(error.reason.splitlines()) == 1 and str(error).encode(), f"not one line: {error!r}"
        return stage
    if target in ("tts", "linalg", "pto"):
        tilewright.parse(output)
    return "compiled"
