"""Reads a GraphML, GML or GEXF file with networkx, as drawing tools and collections write them."""

import re
import warnings
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

import networkx as nx

from gridtick.scenarios.inputs import files

LARGEST_FILE = 64 << 20
Parsed = tuple["nx.Graph[Any]", list[Any]]  # with the ids of its boxes


def read(path: str) -> "nx.Graph[Any]":
    """Raises ValueError. The boxes that group nodes are left out."""
    with files.opened(path, LARGEST_FILE) as file:
        data = file.read(LARGEST_FILE + 1)
    files.check_size(path, len(data), LARGEST_FILE)
    readers = {".gml": ("GML", _gml), ".gexf": ("GEXF", _gexf)}
    name, reader = readers.get(files.suffix(path), ("GraphML", _graphml))
    try:
        with warnings.catch_warnings(action="ignore"):  # of ports, which do not matter here
            graph, boxes = reader(data)
    except (SyntaxError, nx.NetworkXError, ValueError, TypeError, LookupError, AttributeError,
            RecursionError) as error:  # fmt: skip
        hint = "; GML is named .gml, and GEXF .gexf" if name == "GraphML" else ""
        raise ValueError(f"{path} is not valid {name}: {error}{hint}") from None
    for box in boxes:
        if box in graph and graph.degree(box):
            raise ValueError(f"{path}: a link ends at the group {box!r}; end it at a node inside")
    graph.remove_nodes_from(boxes)
    return graph


def _gml(data: bytes) -> Parsed:
    # The Topology Zoo's files have parallel edges, and do not declare it.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", data.decode("utf-8-sig"), count=1)
    graph = nx.parse_gml(text, label="id")
    return graph, [id for id, about in graph.nodes(data=True) if about.get("isGroup")]


def _gexf(data: bytes) -> Parsed:
    graph = nx.read_gexf(BytesIO(data))
    return graph, list({about["pid"] for _, about in graph.nodes(data=True) if "pid" in about})


def _graphml(data: bytes) -> Parsed:
    """networkx knows few types of attribute and one kind of group, so it is given neither."""
    root = ElementTree.fromstring(data)
    for element in root.iter():
        if "{" not in element.tag:
            element.tag = f"{{{nx.GraphMLReader.NS_GRAPHML}}}{element.tag}"
    for key in root.iterfind("{*}key"):
        key.attrib |= {"attr.type": "string", "attr.name": key.get("attr.name", key.get("id", ""))}
        key[:] = [default for default in key if default.text]
    if len(tops := root.findall("{*}graph")) != 1:
        raise ValueError(f"it has {len(tops)} graphs, and a topology is one")
    boxes = [node.get("id") for node in root.iterfind(".//{*}node[{*}graph]")]
    tops[0][:] = list(_flattened(tops[0]))
    return nx.parse_graphml(ElementTree.tostring(root, "unicode"), force_multigraph=True), boxes


def _flattened(graph: ElementTree.Element) -> Iterator[ElementTree.Element]:
    for element in graph:
        element.attrib.pop("directed", None)
        inner = element.find("{*}graph")
        yield from [element] if inner is None else _flattened(inner)
