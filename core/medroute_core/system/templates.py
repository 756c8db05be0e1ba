"""Renders the HTML reports' templates, with every value escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_template(package_name: str, template_name: str, **variables: object) -> str:
    environment = Environment(
        loader=PackageLoader(package_name, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(template_name).render(variables)
