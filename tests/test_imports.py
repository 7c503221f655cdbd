import grimp
import networkx as nx


def test_no_files_import_each_other_even_lazily_or_for_types():
    imports = grimp.build_graph("crew", cache_dir=None)
    graph = nx.DiGraph({name: imports.find_modules_directly_imported_by(name) for name in imports.modules})
    assert len(graph) > 100
    assert [sorted(group) for group in nx.strongly_connected_components(graph) if len(group) > 1] == []
