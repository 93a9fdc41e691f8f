"""The tests of the osPCA and conditional papers: python -m benchmarks paper_tests"""

from benchmarks.harness import DATA, has_data, header, row
from trials.papers import context_tables, pendigits_auc, swap_test


def main():
    header("`ospca` solver", "ROC AUC of the score", "Of the angle alone")
    for solver in ("exact", "power", "loo", "online"):
        row(
            solver,
            *(f"{pendigits_auc(DATA, solver, c):.3f}" for c in ("outlier_score", "outlier_angle")),
        )
    header("Data", "Method", "Swapped rows caught", "Rare contexts spared")
    for name, *table in context_tables(DATA):
        for method, shares in swap_test(*table, ("full", "direct", "split")).items():
            row(name, method, *(f"{share:.3f}" for share in shares))


if __name__ == "__main__" and has_data():
    main()
