"""Special functions as Numba kernels and PyTensor Ops. Each takes NumPy arrays or PyTensor tensors."""

from bayesclv.special.hypergeometric import log_hyp2f1

__all__ = ["log_hyp2f1"]
