"""Prints the coverage of the 95% intervals of repeatability and agreement, in 2,000 simulations each."""

from tests.support.repeat_simulation import REPEAT_SPECS, measure_coverage


def main() -> None:
    for comparison in ("repeats", "instruments"):
        print(f"{comparison}: reported interval (normal-theory interval)")
        for name, spec in REPEAT_SPECS.items():
            coverages = measure_coverage(spec, comparison, cohort_count=40)
            cells = (f"{key} {reported:.1%} ({normal:.1%})" for key, (reported, normal) in coverages.items())
            print(f"  {name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
