"""The posterior of a normal model with one grouping, by quadrature over its two sds."""

import numpy as np


def one_grouping(fit, y, x, groups):
    """The means and sds of the intercept, the slopes of ``x``, sigma and the group sd.

    The default priors are rebuilt from their definition, and only their widths come from ``fit``.
    """
    y, codes = np.asarray(y, float), np.unique(np.asarray(groups), return_inverse=True)[1]
    names, unit, sizes = [*fit.coef], y.std(ddof=1), np.bincount(codes)
    widths = np.array([fit.plan.widths.get(name, 1.0) for name in names[: x.shape[1] + 3]])
    centre, spread = x.mean(axis=0), x.std(axis=0, ddof=1)
    design = np.column_stack([np.ones(len(y)), (x - centre) / spread]) * 2.5 * widths[:-2]
    both = np.column_stack([design, (y - y.mean()) / unit])
    averages = np.array([np.bincount(codes, column) for column in both.T]).T / sizes[:, None]
    within = (both - averages[codes]).T @ (both - averages[codes])
    to_printed = np.diag(np.append(1.0, 1 / spread))
    to_printed[0, 1:] = -centre / spread
    to_printed *= unit * 2.5 * widths[:-2]

    def given(sigma, sds):
        """The log density of the logs of the sds, with the moments of the parameters there."""
        variances = sigma**2 / sizes + sds[:, None] ** 2
        products = within / sigma**2 + (averages.T / variances[:, None]) @ averages
        inverse = np.linalg.inv(products[:, :-1, :-1] + np.eye(design.shape[1]))
        means = (inverse @ products[:, :-1, -1:])[..., 0]
        squares = products[:, -1, -1] - (means * products[:, -1, :-1]).sum(axis=1)
        logs = np.log(variances).sum(axis=1) - np.linalg.slogdet(inverse)[1]
        density = -(squares + logs) / 2 - (len(y) - len(sizes) - 1) * np.log(sigma)
        density += np.log(sds) - sigma / widths[-2] - sds / widths[-1]
        scales = unit * np.column_stack([np.full(len(sds), sigma), sds])
        first = np.column_stack([means @ to_printed.T, scales])
        second = np.einsum("ij,sjk,ik->si", to_printed, inverse, to_printed)
        return np.column_stack([density, first, np.pad(second, [(0, 0), (0, 2)])])

    # A coarse grid finds the range that has any mass, and a fine one covers that.
    sigmas = sds = np.geomspace(1e-7, 30, 120)
    for count in (120, 120, 0):
        grid = np.array([given(sigma, sds) for sigma in sigmas])
        grid[..., 0] -= grid[..., 0].max()
        if count:
            kept = grid[..., 0] > -18
            sigmas, sds = (
                np.geomspace(own[max(at[0] - 1, 0)], own[min(at[-1] + 1, len(own) - 1)], count)
                for own, at in zip(
                    (sigmas, sds), (kept.any(k).nonzero()[0] for k in (1, 0)), strict=True
                )
            )
    weights = np.exp(grid[..., 0]).ravel()
    first, second = np.split(grid[..., 1:].reshape(len(weights), -1), 2, axis=1)
    means = weights @ first / weights.sum()
    variances = weights @ (second + (first - means) ** 2) / weights.sum()
    return means + y.mean() * np.eye(len(means))[0], np.sqrt(variances)
