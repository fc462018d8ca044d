"""Seeded edits of real listings, written without the product's own idea of the instructions."""

import re
from dataclasses import dataclass

from kernels.building import MIXED_CUDA, MIXED_HIP, assembly, cubin, listing, nvcc


@dataclass
class Sample:
    """One function's instructions and labels, with the text around them."""

    head: str
    lines: list
    tail: str

    def text(self, lines=None):
        return self.head + "\n".join(self.lines if lines is None else lines) + self.tail

    def shuffled(self, rng):
        """Cut anywhere, tie the pieces together with jumps, and lay them out in any order."""
        cuts = sorted(rng.sample(range(1, len(self.lines)), 6))
        pieces = [self.lines[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        labels = [self.new_label.format(n) for n in range(len(pieces))]
        for number, piece in enumerate(pieces):
            piece.insert(0, f"{labels[number]}:")
            piece += [self.jump.format(labels[number + 1])] if number + 1 < len(pieces) else []
        rng.shuffle(pieces)
        return [self.jump.format(labels[0]), *(line for piece in pieces for line in piece)]

    def mutated(self, rng, kind):
        """The lines with one edit, and the line that was edited."""
        pattern, replace = getattr(self, kind)()
        places = [(n, m) for n, line in enumerate(self.lines) for m in re.finditer(pattern, line)]
        number, found = rng.choice(places)
        line = self.lines[number]
        line = line[: found.start(1)] + replace(found[1], rng) + line[found.end(1) :]
        return [*self.lines[:number], line, *self.lines[number + 1 :]], line

    def _another_label(self, old, rng):
        """One that leads to another instruction, and not just on to a jump."""
        places = {}
        for number, line in enumerate(self.lines):
            following = next((x for x in self.lines[number:] if not x.endswith(":")), "")
            is_jump = following.strip().startswith(self.jump.split()[0]) and "@" not in following
            if line.endswith(":") and following and not is_jump:
                places[line[:-1]] = sum(not x.endswith(":") for x in self.lines[:number])
        return rng.choice([name for name, at in places.items() if at != places.get(old)])

    def _another_register(self, pattern):
        used = sorted(set(re.findall(pattern, "\n".join(self.lines))))
        return lambda old, rng: rng.choice([name for name in used if name != old])


def _permutation(rng, numbers):
    return dict(zip(numbers, rng.sample(numbers, len(numbers)), strict=True))


def _renumbered(lines, pattern, new_number):
    return [re.sub(pattern, lambda m: str(new_number(int(m[0]))), line) for line in lines]


def _by_fours(rng, first, count):
    """Groups of up to four registers are aligned, so that moving whole fours is always valid."""
    fours = _permutation(rng, list(range(first // 4, (first + count) // 4)))
    return lambda number: fours.get(number // 4, number // 4) * 4 + number % 4


class Sass(Sample):
    new_label, jump = ".L_x_90{}", "BRA `({}) ;"

    @classmethod
    def load(cls):
        text = listing("nvdisasm", "-c", cubin(MIXED_CUDA))
        head, body = re.search(r"(.*\n\.text\._Z5sweep\w+:\n)(.*?)(?=\n\n|\Z)", text, re.S).groups()
        head = "\t.target\tsm_90\n" + head[head.rindex("\t.section") :]
        lines = [re.sub(r"\s*(/\*\w+\*/)?\s*", "", line, count=1) for line in body.split("\n")]
        lines = [line for line in lines if not line.startswith((".type", ".size", ".weak", "NOP"))]
        # A return address becomes a label, so that it follows its call when that moves.
        for number, line in enumerate(lines):
            if line.startswith("CALL"):
                move = max(n for n in range(number) if re.match(r"MOV R\d+, 0x", lines[n]))
                lines[move : number + 1] = [
                    re.sub(r"0x\w+", "`(.L_x_800)", lines[move]),
                    *lines[move + 1 : number],
                    f"{line}\n.L_x_800:",
                ]
        return cls(head, lines, "\n")

    def text(self, lines=None):
        addresses = iter(range(0, 1 << 16, 16))
        lines = "\n".join(self.lines if lines is None else lines).split("\n")
        return super().text(
            [x if x.endswith(":") else f"/*{next(addresses):04x}*/ {x}" for x in lines]
        )

    def renamed(self, rng):
        lines = _renumbered(self.lines, r"(?<=\bR)\d+", _by_fours(rng, 0, 64))
        lines = _renumbered(lines, r"(?<=\bUR)\d+", _by_fours(rng, 0, 32))
        lines = _renumbered(lines, r"(?<=\bB)\d\b", _permutation(rng, list(range(10))).get)
        return _renumbered(lines, r"(?<=\bP)\d\b", _permutation(rng, list(range(7))).get)

    def operand(self):
        return r", [-|]?(R\d+)\b", self._another_register(r"\bR\d+")

    def literal(self):
        return r"(0x\w+)", lambda old, rng: hex(int(old, 16) + 0x1004)

    def modifier(self):
        return r"^(?:@\S+ )?[A-Z0-9]+(\.\w+)", lambda old, rng: ""

    def target(self):
        return r"(?:@\S+ BRA|BSSY B\d,) `\((\.L\w+)\)", self._another_label


class Ptx(Sample):
    new_label, jump = "$L__moved{}", "bra.uni {};"

    @classmethod
    def load(cls):
        text = nvcc(MIXED_CUDA, "-ptx", "-arch=sm_90").read_text()
        head, body = re.search(r"(.*_Z5sweep.*\.reg[^\n]*\n)(.*)\n\}", text, re.S).groups()
        return cls(head, [line.strip() for line in body.split("\n") if line.strip()], "\n}\n")

    def renamed(self, rng):
        lines = self.lines
        for prefix, count in re.findall(r"(%\w+)<(\d+)>", self.head.rpartition(".entry")[2]):
            order = _permutation(rng, list(range(int(count))))
            lines = _renumbered(lines, rf"(?<={prefix})\d+", order.get)
        return lines

    def operand(self):
        return r", (%r\d+)", self._another_register(r"%r\d+")

    def literal(self):
        return r", -?(\d+);", lambda old, rng: str(int(old) + 1)

    def modifier(self):
        return r"\.(global|rn|lo|wide|ge|lt|gt|ne)\.", lambda old, rng: "ftz"

    def target(self):
        return r"@\S+ bra\s+(\S+);", self._another_label


class Amd(Sample):
    new_label, jump = ".LBB9_{}", "s_branch {}"

    @classmethod
    def load(cls):
        text = assembly(MIXED_HIP).read_text()
        head, body, tail = re.search(
            r"(.*\n_Z5sweep\w+:[^\n]*\n)(.*?)(\n\t\.section.*)", text, re.S
        ).groups()
        lines = [line.partition(";")[0].strip() for line in body.split("\n")]
        return cls(head, list(filter(None, lines)), tail)

    def renamed(self, rng):
        """The first four VGPRs stay, since the launch fills some of them."""
        move = _by_fours(rng, 4, 28)

        def rename(found):
            return re.sub(r"\d+", lambda number: str(move(int(number[0]))), found[0])

        return [re.sub(r"\bv(\d+|\[\d+:\d+\])", rename, line) for line in self.lines]

    def operand(self):
        return r", -?(v\d+)\b", self._another_register(r"\bv\d+")

    def literal(self):
        return r"[ (](0x\w+|\d+)(?![.\w])", lambda old, rng: str(int(old, 0) + 1)

    def modifier(self):
        return r"^global_.*off()", lambda old, rng: " glc"

    def target(self):
        return r"s_cbranch\w+ (\S+)", self._another_label
