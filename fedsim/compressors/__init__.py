"""Compression operators, their δ or ω, and their codecs."""

NAMES = {
    "float64": "fedsim.compressors.operators.floats:Float64",
    "float32": "fedsim.compressors.operators.floats:Float32",
    "float16": "fedsim.compressors.operators.halves:Float16",
    "bfloat16": "fedsim.compressors.operators.halves:BFloat16",
    "top_k": "fedsim.compressors.operators.sparsifiers:TopK",
    "rand_k": "fedsim.compressors.operators.sparsifiers:RandK",
    "perm_k": "fedsim.compressors.operators.sparsifiers:PermK",
    "sign": "fedsim.compressors.operators.sign:Sign",
    "ternary": "fedsim.compressors.operators.ternary:Ternary",
    "natural": "fedsim.compressors.operators.quantisers:Natural",
    "qsgd": "fedsim.compressors.operators.quantisers:QSGD",
    "natural_dithering": "fedsim.compressors.operators.quantisers:NaturalDithering",
    "terngrad": "fedsim.compressors.operators.quantisers:TernGrad",
    "dithered": "fedsim.compressors.operators.dithered:Dithered",
    "trellis": "fedsim.compressors.operators.trellis:Trellis",
    "eden": "fedsim.compressors.operators.eden:Eden",
    "bernoulli": "fedsim.compressors.operators.bernoulli:Bernoulli",
    "induced": "fedsim.compressors.operators.induced:Induced",
    "low_rank": "fedsim.compressors.operators.low_rank:LowRank",
}
