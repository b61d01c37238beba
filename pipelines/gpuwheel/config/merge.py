"""Works out the settings of one package in one build, from all that the config says."""

from typing import TypeVar

from pydantic import BaseModel

from gpuwheel.config.build_key import BuildKey
from gpuwheel.config.schema import BuildConfig, Config, PackageConfig
from gpuwheel.config.when import facts, holding

Table = TypeVar("Table", bound=BaseModel)


def resolve(config: Config, package: PackageConfig, key: BuildKey, options: Config) -> Config:
    """Return a config with no `when` and no `packages`.

    Later ones win: the config, its `when` tables, the package, its `when` tables, the options.
    """

    def given(*chosen: str | None) -> Config:
        known, resolved = facts(key, *chosen), config
        for layer in (config, package):
            for table in (layer, *(layer.when[name] for name in holding(layer.when, known))):
                resolved = _overlaid(resolved, table, set(BuildConfig.model_fields))
        return resolved.overridden_by(options)

    # A condition may name the link mode and the CPU level, so those are settled first.
    link = given().link_mode
    resolved = given(link, given(link).cpu_level)
    changes: dict[str, object] = {"when": {}, "packages": ()}
    if package.source:
        changes |= {"source": package.source, "sha256": package.sha256, "patches": package.patches}
    if resolved.suffix and "local_version" not in resolved.model_fields_set:
        changes["local_version"] = False
    return resolved.model_copy(update=changes)


def every_table(config: Config) -> list[BuildConfig]:
    """Return all the tables of settings in a config, whichever targets they are for."""
    layers = (config, *config.packages)
    return [table for layer in layers for table in (layer, *layer.when.values())]


def _overlaid(base: Table, other: BaseModel, keys: set[str]) -> Table:
    """Join tables key by key. Any other value, even a list, replaces the earlier one."""
    changes = {}
    for name in other.model_fields_set & keys:
        old, new = getattr(base, name), getattr(other, name)
        if isinstance(new, BaseModel):
            new = _overlaid(old, new, new.model_fields_set)
        changes[name] = old | new if isinstance(new, dict) else new
    return base.model_copy(update=changes)
