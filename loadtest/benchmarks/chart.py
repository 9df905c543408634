"""Draw the output of `evenstep bench --json`, read from stdin: how many times as fast the GPU is, by batch size."""

import argparse
import json
import sys

from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="its ending picks the format")
    picture = parser.parse_args().picture
    bench = json.load(sys.stdin)
    if bench["gpu"] is None:
        parser.error("this benchmark ran without a GPU")
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, pipeline in bench["pipelines"].items():
        batches = [each for each in pipeline["batches"] if each["cpu_ms"] and each["gpu_ms"]]
        sizes = [each["series"] for each in batches]
        axes.loglog(sizes, [each["cpu_ms"]["total"] / each["gpu_ms"]["total"] for each in batches], "o-", label=name)
    axes.axhspan(axes.get_ylim()[0] / 2, 1, color="0.92", zorder=0)
    axes.margins(y=0)
    axes.text(0.98, 0.05, "the CPU is faster", transform=axes.transAxes, ha="right", color="0.35")
    axes.set(xlabel=f"series in a batch, of {bench['cells_per_series']} cells each", ylabel="CPU time over GPU time")
    axes.set_title(f"{bench['gpu']} against {bench['cores']} cores, copies included", loc="left", fontsize=10)
    axes.set_ylim(top=axes.get_ylim()[1] * 1.4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main()
