"""Files that users bring and files that kneekit writes: tables, sidecars, the competition layout, atomic writes."""
