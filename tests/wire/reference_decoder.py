"""A decoder written from docs/wire-format.md in plain Python. It shares no code with fedsim."""

import ast
import functools
import itertools
import math
import struct

import msgpack

WORD = 2**64


@functools.cache
def binomials(d, k):
    table = [[1] + [0] * k]
    for _ in range(d):
        sums = [left + right for left, right in itertools.pairwise(table[-1])]
        spare = [max(0, total.bit_length() - 32) for total in sums]
        table.append([1] + [-(-total >> bits) << bits for total, bits in zip(sums, spare, strict=True)])
    return table


class Bits:
    def __init__(self, payload):
        self.string = "".join(f"{byte:08b}"[::-1] for byte in payload)
        self.at = 0

    def bits(self, width):
        self.at += width
        return int("0" + self.string[self.at - width : self.at][::-1], 2)

    def unary(self):
        zeros = self.string.index("1", self.at) - self.at
        self.at += zeros + 1
        return zeros

    def number(self):
        zeros = self.unary()
        return 2**zeros + self.bits(zeros) - 1

    def floats(self, count, layout="<f", width=32):
        self.at += -self.at % 8
        size = struct.calcsize(layout)
        words = [self.bits(width) << (8 * size - width) for _ in range(count)]
        return [struct.unpack(layout, word.to_bytes(size, "little"))[0] for word in words]

    def scale(self, precision):
        exponent, kept = (self.bits(11), min(precision, 21)) if self.bits(1) else (975 + self.bits(6), precision)
        word = exponent << 52 | self.bits(kept) << (52 - kept)
        return math.nan if exponent == 2047 else struct.unpack("<d", word.to_bytes(8, "little"))[0]

    def ranked(self, d, k):
        table = binomials(d, k)
        rank, positions = self.bits((table[d][k] - 1).bit_length()), [d]
        for j in range(k, 0, -1):
            positions.insert(0, max(n for n in range(positions[0]) if table[n][j] <= rank))
            rank -= table[positions[0]][j]
        assert rank == 0
        return positions[:-1]

    def positions(self, d, k, ranked=False):
        if 2 * k > d:
            return sorted(set(range(d)) - set(self.positions(d, d - k, ranked)))
        if ranked and d <= 1024:
            return self.ranked(d, k)
        if k == 0:
            return []
        b = next(b for b in itertools.count() if 38 * k * 2**b >= 9 * (2 * d - k))
        lows = [self.bits(b) for _ in range(k)]
        return [end - 1 for end in itertools.accumulate(self.unary() * 2**b + low + 1 for low in lows)]

    def histogram(self, d):
        width = math.floor(math.sqrt(d) + 0.5).bit_length()
        pooled = self.bits(1)
        weights = {0: (1 + pooled) * self.bits(width) ** 2}
        for offsets in [(-1, 0)] if pooled else [(-1,), (0,)]:
            level = root = 0
            for line in range(self.number()):
                level += self.number() + 1
                if line == 0:
                    root = self.bits(width)
                else:
                    change = self.number()
                    root += -(change + 1) // 2 if change % 2 else change // 2
                weights |= {2 * level + offset: root**2 for offset in offsets}
        return {symbol: weights[symbol] for symbol in sorted(weights) if weights[symbol]}

    def symbols(self, d, s):
        if not self.bits(1):
            return [self.bits((2 * s).bit_length()) for _ in range(d)]
        weights = self.histogram(d)
        share = {symbol: (WORD - 1) // sum(weights.values()) * weight for symbol, weight in weights.items()}
        start = dict(zip(share, itertools.accumulate(share.values(), initial=0), strict=False))
        code = self.string[self.at :] + "1" * 128
        value, span, words, symbols = int(code[:64], 2), WORD - 1, 0, []
        for _ in range(d):
            symbols.append(max(symbol for symbol in start if span * start[symbol] // WORD <= value))
            value, span = value - span * start[symbols[-1]] // WORD, span * share[symbols[-1]] // WORD
            if span < 2**32:
                value, span, words = value << 32 | int(code[64 + 32 * words :][:32], 2), span << 32, words + 1
        self.at += 32 * words + 66 - span.bit_length()
        return symbols


def mix(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def unit(key, counter):
    return (mix(key, counter) >> 11) / 2**53


def parse(node):
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return True if node.id == "true" else {"name": node.id}
    return {"name": node.func.id, **{keyword.arg: parse(keyword.value) for keyword in node.keywords}}


class Decoder:
    def __init__(self, payload, seed, workers, worker):
        self.source, self.seed, self.n, self.worker = Bits(payload), seed, workers, worker

    def key(self, part, worker):
        return mix(mix(mix(mix(mix(self.seed, 1), 0), 0), part), worker + 1)

    def vector(self, d, part, name, **options):
        source, precision = self.source, options.get("precision", 23)
        match name:
            case "float32":
                return source.floats(d)
            case "float64":
                return source.floats(d, "<d", 64)
            case "float16" | "bfloat16":
                scale = source.scale(0)
                return [half * scale for half in source.floats(d, "<e" if name == "float16" else "<f", 16)]
            case "sign":
                scale = source.scale(precision)
                return [-scale if source.bits(1) else scale for _ in range(d)]
            case "qsgd" | "terngrad" | "natural_dithering" | "natural":
                s = 255 if name == "natural" else options.get("levels", 1)
                scale = source.scale(0 if name == "natural" else precision)
                levels = [((symbol + 1) // 2, 1 if symbol % 2 else -1) for symbol in source.symbols(d, s)]
                return [j and sign * (2.0 ** (1 - j) if "natural" in name else j / s) * scale for j, sign in levels]
            case "ternary":
                scale, k = source.scale(precision), options.get("k") or max(1, round(options.get("ratio", 1) * d))
                j = source.bits((k - 1).bit_length()) if source.bits(1) else k
                positions = source.ranked(d, j) if d <= 1024 else source.positions(d, j)
                placed = {position: -scale if source.bits(1) else scale for position in positions}
                return [placed.get(position, 0) for position in range(d)]
            case "bernoulli":
                heads = unit(self.key(8 * part + 1, self.worker), 0) < options["p"]
                return self.vector(d, 8 * part + 2, **options.get("values", {"name": "float32"})) if heads else [0] * d
            case "induced":
                first = self.vector(d, 8 * part + 1, **options["biased"])
                return list(map(sum, zip(first, self.vector(d, 8 * part + 2, **options["unbiased"]), strict=True)))
            case "low_rank":
                return self.product(d, options["rank"])
        return self.sparse(d, part, name, **options)

    def product(self, d, rank):
        rows = math.isqrt(d)
        columns = math.ceil(d / rows)
        if rank * (rows + columns) >= d:
            return self.source.floats(d)
        left, right = [[self.source.floats(side) for _ in range(rank)] for side in (rows, columns)]
        cells = [0.0] * d
        for t, cell in itertools.product(range(rank), range(d)):
            cells[cell] += left[t][cell // columns] * right[t][cell % columns]
        return cells

    def sparse(self, d, part, name, k=None, ratio=None, values=None, shared=False):
        values = values or {"name": "float32"}
        k = math.ceil(d / self.n) if name == "perm_k" else k or max(1, round(ratio * d))
        kept = self.vector(k, part, **values)
        mask = mix(self.key(part, -1 if shared or name == "perm_k" else self.worker), -2)
        if name == "top_k":
            positions, gain = self.source.positions(d, k, values["name"] not in ("float32", "float64")), 1
        elif name == "rand_k":
            positions, gain = [], d / k
            for i in range(k):
                drawn = int(unit(mask, i) * (d - k + i + 1))
                positions.append(d - k + i if drawn in positions else drawn)
        else:
            cards, copies = list(range(self.n * k)), max(1, self.n // d)
            for i in range(len(cards)):
                other = i + int(unit(mask, i) * (len(cards) - i))
                cards[i], cards[other] = cards[other], cards[i]
            positions = [card % d if card < copies * d else None for card in cards[self.worker * k :][:k]]
            gain = self.n / copies
        gain = 1 if values["name"] in ("sign", "float16", "bfloat16", "bernoulli", "low_rank") else gain
        placed = dict(zip(positions, kept, strict=True))
        return [placed.get(j, 0) * gain for j in range(d)]


def decode(description, message, d, seed, workers=1, worker=0):
    payload = msgpack.unpackb(message)
    if payload is None:
        return [math.nan] * d
    decoder = Decoder(payload, seed, workers, worker)
    vector = decoder.vector(d, 0, **parse(ast.parse(description, mode="eval").body))
    assert decoder.source.string[decoder.source.at :] == "0" * (-decoder.source.at % 8)
    return vector
