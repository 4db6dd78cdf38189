"""Any question of the command line, answered by NumPy from the table of all distances."""

import dataclasses

import h5py
import numpy as np
from program import all_distances, write_rows

# NumPy rounds differently from the program under these. Under the others, whole numbers are exact.
ROUNDED = ("cosine", "correlation", "great-circle")


def distances_under(metric, train, query, box=0):
    if metric == "hamming":
        return np.unpackbits(query[:, None] ^ train[None], axis=2).sum(axis=2).astype(np.float64)
    if metric == "correlation":
        return all_distances(*(rows - rows.mean(axis=1, keepdims=True) for rows in (train, query)), "cosine")
    if metric != "great-circle":
        return all_distances(train, query, metric, box)
    x, q = (
        np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
        for lon, lat in (np.radians(train).T, np.radians(query).T)
    )
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(q[:, None], x[None]), axis=2), q @ x.T))


def lowest_reached(is_step):
    labels = np.arange(len(is_step))
    while not np.array_equal(lower := np.where(is_step, labels, labels[:, None]).min(axis=1), labels):
        labels = np.minimum(labels, lower)
    return labels


@dataclasses.dataclass
class Case:
    train: np.ndarray
    query: np.ndarray | None = None
    metric: str = "euclidean"
    k: int | None = None
    radii: tuple[float, ...] = ()
    count: bool = False
    min_size: int | None = None  # asks for components
    kth_only: bool = False
    include_self: bool = False
    skip_invalid: bool = False
    box: float = 0
    group: str | None = None
    train_groups: np.ndarray | None = None
    query_groups: np.ndarray | None = None
    train_rows: range | None = None
    query_rows: range | None = None

    def write(self):
        """Writes the inputs, and returns the arguments that ask about them."""
        words = [f"components --min-size {self.min_size}"] if self.min_size else []
        words.append(f"-o out.h5 --metric {self.metric}")
        for side in ("train", "query"):
            if (rows := getattr(self, side)) is not None:
                write_rows(f"{side}.h5", rows)
                words.append(f"--{side} {side}.h5")
            if (labels := getattr(self, f"{side}_groups")) is not None:
                np.save(f"{side}_groups.npy", labels)
                words.append(f"--{side}-groups {side}_groups.npy")
            if used := getattr(self, f"{side}_rows"):
                words.append(f"--{side}-rows {used.start}:{used.stop}")
        radii = ",".join(repr(float(radius)) for radius in self.radii)
        values = {"-k ": self.k, "--radius=": radii, "--box ": self.box, "--group ": self.group}
        words += [f"{option}{value}" for option, value in values.items() if value]
        flags = ["count", "kth_only", "include_self", "skip_invalid"]
        return " ".join(words + ["--" + flag.replace("_", "-") for flag in flags if getattr(self, flag)])

    def used_rows(self):
        return self.train_rows or range(len(self.train))

    def used_queries(self):
        if self.min_size:
            return self.used_rows()
        return self.query_rows or range(len(self.train if self.query is None else self.query))

    def is_invalid(self, rows):
        level = {"cosine": 0, "correlation": rows[:, :1]}.get(self.metric, np.nan)
        return ~np.isfinite(rows).all(axis=1) | (rows == level).all(axis=1)

    def table(self):
        """The queries in use x all training rows, with infinity where a row is not eligible at any radius."""
        query = self.train if self.query is None else self.query
        with np.errstate(all="ignore"):
            table = distances_under(self.metric, self.train, query, self.box)
        table[self.is_invalid(query)] = table[:, self.is_invalid(self.train)] = np.inf
        table[:, np.setdiff1d(np.arange(len(self.train)), self.used_rows())] = np.inf
        if self.query is None and not self.include_self:
            np.fill_diagonal(table, np.inf)
        if self.group:
            labels = self.train_groups if self.query is None else self.query_groups
            table[(labels[:, None] == self.train_groups) != (self.group == "same")] = np.inf
        return table[self.used_queries()]

    def answer(self):
        table = self.table()
        if self.count:
            return {"counts": (table[:, :, None] <= self.radii).sum(axis=1)}
        if self.radii:
            table[table > self.radii[0]] = np.inf
        if self.min_size:
            rows = self.used_rows()
            labels = lowest_reached(np.isfinite(table[:, rows]) | np.eye(len(rows), dtype=bool))
            return {"component": np.where(np.bincount(labels)[labels] >= self.min_size, labels + rows[0], -1)}
        rows = np.argsort(table, axis=1, kind="stable")
        distances = np.take_along_axis(table, rows, axis=1)
        is_found = np.isfinite(distances)
        if not self.k:
            offsets = np.r_[0, is_found.sum(axis=1).cumsum()]
            return {"offsets": offsets, "neighbors": rows[is_found], "distances": distances[is_found]}
        kept = slice(self.k - 1 if self.kth_only else 0, self.k)
        return {"neighbors": np.where(is_found, rows, -1)[:, kept], "distances": distances[:, kept]}

    def check(self, path="out.h5"):
        expected = self.answer()
        with h5py.File(path) as result:
            assert {"offsets", "neighbors", "distances", "counts", "component"} & set(result) == set(expected)
            for name, values in expected.items():
                slack = 1e-11 if name == "distances" and self.metric in ROUNDED else 0
                assert (result[name].shape, result[name].dtype) == (values.shape, values.dtype), name
                np.testing.assert_allclose(result[name][...], values, rtol=0, atol=slack, err_msg=name)
            is_plain = not (self.radii or self.group or self.skip_invalid or self.kth_only)
            assert result.attrs["format_version"] == (1 if is_plain else 2)
            if self.skip_invalid:
                query = self.train if self.query is None else self.query
                assert result.attrs["skipped_rows"] == self.is_invalid(self.train)[self.used_rows()].sum()
                assert result.attrs["skipped_queries"] == self.is_invalid(query)[self.used_queries()].sum()
