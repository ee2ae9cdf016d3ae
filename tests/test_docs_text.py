"""What the manual and the docstrings state: their links, tables and openings. No example is run here."""

import inspect
import re

import pytest
from mmdet.registry import MODELS

import mmevent as package
from mmevent.cli import build_parser
from mmevent.config import load_config, shipped_configs
from tests.helpers import ROOT

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ('*.md', 'docs/**/*.md', 'configs/*/*.md')
    for path in sorted(ROOT.glob(pattern))
]
RECIPES = sorted(path.stem for path in ROOT.glob('docs/recipes/*.md') if path.stem != 'index')


def test_public_names_document_every_argument():
    checked = 0
    for name in package.__all__:
        value = getattr(package, name)
        function = vars(value).get('__init__') if inspect.isclass(value) else value
        if inspect.isfunction(function):
            documented = ' '.join(re.findall(r'^\s+([\w, ]+):', value.__doc__, re.MULTILINE)).replace(',', '').split()
            assert not set(inspect.signature(function).parameters) - {'self', *documented}, name
            checked += 1
    assert checked > 50


def test_the_table_of_configs_is_whole_and_true():
    rows = re.findall(
        r'^\| `(\w+)` \| ([\d,]+) \|', (ROOT / 'docs/reference/shipped_models.md').read_text(), re.MULTILINE
    )
    variants = ('_preprocessed', '_chimera', '_frames', '_causal', '_published')
    expected = [
        name
        for name, path in shipped_configs().items()
        if not name.endswith(variants) and path.parent.name != 'test_modes'
    ]
    assert sorted(name for name, _ in rows) == sorted(expected)
    for name, count in rows:
        assert f'{sum(p.numel() for p in MODELS.build(load_config(name).model).parameters()):,}' == count, name


def links(page):
    """The targets of a page's links to files of the project."""
    return re.findall(r'\]\((?!http)([^)]+)\)', (ROOT / page).read_text())


def anchors(path):
    headings = re.findall(r'^#+ (.+)', path.read_text().lower(), re.MULTILINE)
    return [re.sub(r'[^\w -]', '', heading).replace(' ', '-') for heading in headings]


@pytest.mark.parametrize('page', PAGES)
def test_links_lead_somewhere(page):
    for target in links(page):
        name, _, anchor = target.partition('#')
        path = (ROOT / page).parent / name if name else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), target


@pytest.mark.parametrize(
    ('index', 'folder'),
    [
        ('README.md', 'docs/recipes'),
        ('docs/recipes/index.md', 'docs/recipes'),
        ('docs/reference/index.md', 'docs/reference'),
    ],
)
def test_one_step_leads_to_every_page(index, folder):
    linked = {(ROOT / index).parent / target for target in links(index)}
    pages = {path for path in (ROOT / folder).glob('*.md') if path.name != 'index.md'}
    assert pages and not pages - linked


@pytest.mark.parametrize('name', RECIPES)
def test_a_recipe_says_what_it_is_for_and_what_it_needs(name):
    opening = (ROOT / f'docs/recipes/{name}.md').read_text().partition('```')[0]
    assert re.search(r'I have .+ I\s+want .+\*\*Needs:\*\*', opening, re.DOTALL)


def test_the_table_of_commands_is_whole_and_true():
    page = (ROOT / 'docs/reference/commands.md').read_text()
    rows = re.findall(r'^\| `(\w+)[^|]*\| `(\w+)` \|', page, re.MULTILINE)
    listed = re.findall(r'^    (\w+)', build_parser().format_help(), re.MULTILINE)
    assert {command for command, _ in rows} == set(listed)
    assert all(callable(getattr(package, function)) for _, function in rows)
