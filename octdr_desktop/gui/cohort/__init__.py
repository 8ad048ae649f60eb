"""The Cohort page: groups, change over time and repeatability."""
