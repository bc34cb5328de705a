"""Compression operators, their δ or ω, and their codecs."""

NAMES = {
    "float64": "fedsim.compressors.floats:Float64",
    "float32": "fedsim.compressors.floats:Float32",
    "top_k": "fedsim.compressors.sparsifiers:TopK",
    "rand_k": "fedsim.compressors.sparsifiers:RandK",
}
