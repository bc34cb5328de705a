"""A decoder written from docs/wire-format.md in plain Python. It shares no code with fedsim."""

import ast
import bisect
import functools
import itertools
import math
import statistics
import struct

import msgpack

WORD = 2**64
BIASED = ("sign", "float16", "bfloat16", "bernoulli", "low_rank", "power_sgd", "trellis", "blocks")
NEXT = [(0, 2), (7, 5), (1, 3), (6, 4), (2, 0), (5, 7), (3, 1), (4, 6)]
SHAPES = [
    (0.75, 0.4, 6, 1, 1 / 32),
    (0.85, 0.35, 2, 1, 1 / 16),
    (1, 0, 6, 1, 3 / 8),
    (0.75, 0.55, 0, 1, 1 / 8),
    (1, 0, 1, 1, 3 / 8),
    (1, 0, 0, 1, 3 / 8),
    (1, 0, 2, 1 / 2, 3 / 8),
    (1, 0, 2, 1 / 8, 3 / 8),
]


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

    def positions(self, d, k, ranked=0):
        if 2 * k > d:
            return sorted(set(range(d)) - set(self.positions(d, d - k, ranked)))
        if d <= ranked:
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
        code = RangeCode(self)
        symbols = [code.take(start, share) for _ in range(d)]
        code.close()
        return symbols

    def cells(self, dithers, shifts=None):
        """Each index with its context. A dither of None follows the trellis."""
        (shape, width), state, found = divmod(self.bits(9), 64), 0, []
        code = RangeCode(self)
        for dither, shift in zip(dithers, shifts or itertools.repeat(0), strict=False):
            context = 8 + state % 2 if dither is None else int(16 * dither)
            symbol = code.take(*cell_ranges(shape, min(max(width + shift, 0), 63), context))
            magnitude, spare = least(symbol)
            magnitude += code.uniform(spare) if spare else 0
            found.append((magnitude if symbol % 2 else -magnitude, context))
            state = NEXT[state][magnitude % 2]
        code.close()
        return found


class RangeCode:
    def __init__(self, source):
        self.source, self.code = source, source.string[source.at :] + "1" * 128
        self.value, self.span, self.words = int(self.code[:64], 2), WORD - 1, 0

    def narrow(self, start, share):
        self.value, self.span = self.value - self.span * start // WORD, self.span * share // WORD
        if self.span < 2**32:
            self.value = self.value << 32 | int(self.code[64 + 32 * self.words :][:32], 2)
            self.span, self.words = self.span << 32, self.words + 1

    def take(self, start, share):
        symbol = max(symbol for symbol in start if self.span * start[symbol] // WORD <= self.value)
        self.narrow(start[symbol], share[symbol])
        return symbol

    def uniform(self, bits):
        share = WORD >> bits
        number = bisect.bisect(range(2**bits), self.value, key=lambda t: self.span * t * share // WORD) - 1
        self.narrow(number * share, share)
        return number

    def close(self):
        self.source.at += 32 * self.words + 66 - self.span.bit_length()


def least(symbol):
    level = (symbol + 1) // 2
    spare = max(level // 4 - 1, 0)
    return (level - 4 * spare) * 2**spare, spare


@functools.cache
def cell_ranges(shape, width, context):
    a, b, squarings, nonzero, zero = SHAPES[shape]

    def tail(symbol):
        m, moved = least(symbol)[0], 0 if context == 8 else (context + 0.5) / 16
        edge = max(m - 1, zero) if context == 9 else m - 0.5 + (-moved if symbol % 2 else moved)
        t = edge / math.sqrt(math.sqrt(2.0 ** (width - 24)))
        power = 1 / (1 + (a * t + b * (t * t)) / 2**squarings)
        for _ in range(squarings):
            power = power * power if power > 2**-64 else 0
        return nonzero / 2 * power

    chances = [1 - tail(1) - tail(2), *(tail(symbol) - tail(symbol + 2) for symbol in range(1, 183))]
    shares = [(256 + int(chance * (2**32 - 2**16))) << 32 for chance in chances]
    return dict(enumerate(itertools.accumulate(shares[:-1], initial=0))), shares


@functools.cache
def centroids(bits):
    normal, points = statistics.NormalDist(), [(i + 0.5) * 4 / 2**bits - 2 for i in range(2**bits)]
    for _ in range(2000):
        edges = [-40, *((a + b) / 2 for a, b in itertools.pairwise(points)), 40]
        cells = itertools.pairwise(edges)
        points = [(normal.pdf(a) - normal.pdf(b)) / (normal.cdf(b) - normal.cdf(a)) for a, b in cells]
    return [round(point * 2**14) / 2**14 for point in points]


def rotated_back(y, key):
    d = len(y)
    n = 2 ** (d.bit_length() - 1)
    for step in reversed(range(24 if d < 64 else 9 if d < 1024 else 6)):
        own, first = mix(key, step), (d - n) * (step % 3 - 1)
        if step % 3 == 0:
            for i in range(d // 2):
                t = 1 - 2 * unit(own, i)
                f = 1 / (1 + t * t)
                c, s = (1 - t * t) * f, 2 * t * f
                y[i], y[-1 - i] = c * y[i] - s * y[-1 - i], s * y[i] + c * y[-1 - i]
        elif step % 3 == 1 or n < d:
            z = y[first : first + n]
            for h in (2**stage for stage in range(n.bit_length() - 1)):
                z = [z[i - h] - z[i] if i & h else z[i] + z[i + h] for i in range(n)]
            y[first : first + n] = [z[i] * ((-1 if mix(own, i) >> 63 else 1) / math.sqrt(n)) for i in range(n)]
    return y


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


class Past:
    def __init__(self, d):
        self.u, self.v, self.sizes, self.count = [0.0] * d, [0.0] * d, [1.0] * d, 0

    def learn(self, y, points):
        length = math.hypot(*y)
        u = [entry / length if length else 0.0 for entry in y]
        overlap = sum(new * old for new, old in zip(u, self.u, strict=True))
        v = [old - overlap * new for new, old in zip(u, self.u, strict=True)]
        length = math.hypot(*v)
        self.u, self.v, self.count = u, [entry / length if length > 1e-6 else 0.0 for entry in v], self.count + 1
        seen, weight = [abs(point) + 0.15 for point in points], max(0.1, 1 / (self.count + 2))
        mean = sum(seen) / len(seen)
        self.sizes = [size + weight * (new / mean - size) for size, new in zip(self.sizes, seen, strict=True)]


class Decoder:
    def __init__(self, payload, seed, workers, worker, shapes=()):
        self.source, self.seed, self.n, self.worker, self.shapes = Bits(payload), seed, workers, worker, shapes
        self.rows = None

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
            case "dithered" | "trellis":
                cell = source.scale(min(max(d.bit_length() // 2, 3), 8))
                return self.on_grid(d, part, name, cell) if cell > 0 else [cell] * d
            case "predictive":
                return self.predictive(d, Past(d))
            case "eden":
                scale, points = source.scale(23), centroids(options["bits"])
                y = [points[source.bits(options["bits"])] for _ in range(d)]
                return [entry * scale for entry in rotated_back(y, self.key(part, self.worker))]
            case "blocks":
                return self.blocks(d, options["bits"], options.get("size", 64))
            case "top_k" if "chunk" in options:
                return self.chunks(d, part, **options)
            case "per_layer":
                return self.layers(d, part, **options)
            case "bernoulli":
                heads = unit(self.key(8 * part + 1, self.worker), 0) < options["p"]
                return self.vector(d, 8 * part + 2, **options.get("values", {"name": "float32"})) if heads else [0] * d
            case "induced":
                first = self.vector(d, 8 * part + 1, **options["biased"])
                return list(map(sum, zip(first, self.vector(d, 8 * part + 2, **options["unbiased"]), strict=True)))
            case "low_rank" | "power_sgd":
                return self.product(d, options["rank"])
        return self.sparse(d, part, name, **options)

    def blocks(self, d, bits, size):
        highs, width = [self.source.scale(bits + 2) for _ in range(0, d, size)], min(bits + 3, 8)
        lows = [high * (self.source.bits(width) / 2**width) if bits > 1 else high for high in highs]
        entries = []
        for j in range(d):
            low, high, negative = lows[j // size], highs[j // size], self.source.bits(1)
            magnitude = low + (high - low) / max(2 ** (bits - 1) - 1, 1) * self.source.bits(bits - 1)
            entries.append(-magnitude if negative else magnitude)
        return entries

    def chunks(self, d, part, chunk, k=None, ratio=None, values=None):
        lengths = {start: min(chunk, d - start) for start in range(0, d, chunk)}
        counts = {start: min(n, k or max(1, round(ratio * n))) for start, n in lengths.items()}
        kept, entries = iter(self.vector(sum(counts.values()), part, **values or {"name": "float32"})), [0] * d
        for start, count in counts.items():
            for position in self.source.positions(lengths[start], count, 8192 if count <= 128 else 1024):
                entries[start + position] = next(kept)
        return entries

    def layers(self, d, part, matrices, others=None):
        arrays = [(shape, sum(side > 1 for side in shape) > 1) for shape in self.shapes]
        entries = []
        for i, (shape, matrix) in enumerate(arrays if any(matrix for _, matrix in arrays) else [((d,), True)]):
            own = 8 * part + i + 1 if i < 7 else ((part + 1) * 2**32 + i) * 0x9E3779B97F4A7C15
            size, self.rows = math.prod(shape), shape[0] if matrix and len(shape) > 1 else None
            entries += self.vector(size, own % (2**61 - 1), **matrices if matrix else others or {"name": "float32"})
        return entries

    def on_grid(self, d, part, name, cell, shifts=None):
        if name == "trellis":
            found = self.source.cells([None] * d, shifts)
            return [(k - math.copysign(0.5, k) if k and context == 9 else k) * cell for k, context in found]
        draws = [unit(self.key(part, self.worker), j) for j in range(d)]
        found = self.source.cells([u % 0.5 for u in draws], shifts)
        return [(-1 if u >= 0.5 else 1) * (k - u % 0.5) * cell for (k, _), u in zip(found, draws, strict=True)]

    def predictive(self, d, past):
        cell, numbers = self.source.scale(2), (self.source.number(), self.source.number())
        a, b = ((n + 1) // 2 if n % 2 else -n // 2 for n in numbers)
        shifts = [math.floor(4 * math.log2(size) + 0.5) for size in past.sizes]
        points = self.on_grid(d, 0, "trellis", 1, shifts) if cell > 0 else [0] * d
        y = [a * u + b * v + point for u, v, point in zip(past.u, past.v, points, strict=True)]
        past.learn(y, points)
        return [entry * cell for entry in y]

    def product(self, d, rank):
        rows = self.rows or math.isqrt(d)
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
            positions, gain = self.source.positions(d, k, 0 if values["name"] in ("float32", "float64") else 1024), 1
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
        gain = 1 if values["name"] in BIASED else gain
        placed = dict(zip(positions, kept, strict=True))
        return [placed.get(j, 0) * gain for j in range(d)]


def decode(description, message, d, seed, workers=1, worker=0, shapes=()):
    payload = msgpack.unpackb(message)
    if payload is None:
        return [math.nan] * d
    decoder = Decoder(payload, seed, workers, worker, shapes)
    vector = decoder.vector(d, 0, **parse(ast.parse(description, mode="eval").body))
    assert decoder.source.string[decoder.source.at :] == "0" * (-decoder.source.at % 8)
    return vector
