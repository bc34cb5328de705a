"""Compression operators, their δ or ω, and their codecs."""

NAMES = {
    "float64": "fedsim.compressors.floats:Float64",
    "float32": "fedsim.compressors.floats:Float32",
    "float16": "fedsim.compressors.halves:Float16",
    "bfloat16": "fedsim.compressors.halves:BFloat16",
    "top_k": "fedsim.compressors.sparsifiers:TopK",
    "rand_k": "fedsim.compressors.sparsifiers:RandK",
    "perm_k": "fedsim.compressors.sparsifiers:PermK",
    "sign": "fedsim.compressors.sign:Sign",
    "ternary": "fedsim.compressors.ternary:Ternary",
    "natural": "fedsim.compressors.quantisers:Natural",
    "qsgd": "fedsim.compressors.quantisers:QSGD",
    "natural_dithering": "fedsim.compressors.quantisers:NaturalDithering",
    "terngrad": "fedsim.compressors.quantisers:TernGrad",
    "bernoulli": "fedsim.compressors.bernoulli:Bernoulli",
    "induced": "fedsim.compressors.induced:Induced",
    "low_rank": "fedsim.compressors.low_rank:LowRank",
}
