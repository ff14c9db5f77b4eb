"""Where the large products run."""

import torch

from shiftlab.offline.linear.moments import Product, inner_products
from shiftlab.offline.transitions import Array


def resolve_device(device: str, large_batches: bool) -> str:
    """`auto` takes a GPU only for large batches; small ones spend their time launching kernels."""
    if device == "auto":
        return "cuda" if large_batches and torch.cuda.is_available() else "cpu"
    return device


def has_native_bfloat16() -> bool:
    """Elsewhere bfloat16 is emulated, and slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def product_on(device: str) -> Product:
    return inner_products if device == "cpu" else torch_product(device)


def torch_product(device: str) -> Product:
    def product(left: Array, right: Array) -> Array:
        first = torch.from_numpy(left).to(device)
        second = first if right is left else torch.from_numpy(right).to(device)
        return (first.T @ second).cpu().numpy()

    return product
