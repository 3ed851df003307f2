"""The templates of every page. All values in them are escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, /, **values: object) -> str:
    return environment_of("photopeak.reporting").get_template(template).render(values)


@cache
def environment_of(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["fixed"] = lambda value, digits=1: (
        "–" if value is None else f"{value:.{digits}f}"
    )
    return environment
