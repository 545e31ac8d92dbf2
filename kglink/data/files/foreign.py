"""Files that are no tables: what each is, by its first bytes, and how to convert it."""

import re

CSV = '.to_csv("edges.csv", index=False)'
NETWORKX = "`networkx.to_pandas_edgelist(networkx.{})" + CSV + "`"
RDFPIPE = "`rdfpipe -i {} -o nt FILE > graph.nt`, which comes with rdflib"
XML = rb"(?s)(<[?!].*)?<"  # up to the name of the root, which may follow a declaration and comments
ZIP = rb"PK\x03\x04(?s:.{26})"  # up to the name of the first file
# A pattern for the first bytes, what the file is, and what converts it.
FOREIGN = [
    (rb"(?i)<(!doctype )?html\b", "a web page", "the link to the raw file, as the download went wrong"),
    (XML + rb"graphml\b", "GraphML", NETWORKX.format("read_graphml(path)")),
    (XML + rb"gexf\b", "GEXF", NETWORKX.format("read_gexf(path)")),
    (XML + rb"rdf:RDF\b", "RDF/XML", RDFPIPE.format("xml")),
    (rb"<\?xml", "XML", f"`pandas.read_xml(path){CSV}`"),
    (rb'\{\s*"@(context|graph)"', "JSON-LD", RDFPIPE.format("json-ld")),
    (rb"([A-Z].*\n)*graph\s*\[\s", "GML", NETWORKX.format("read_gml(path)")),
    (rb"(?i)\*(vertices|network)\s", "Pajek", NETWORKX.format("read_pajek(path)")),
    (rb"(strict )?(di)?graph\b[^\t,\n]*\{\s", "DOT", NETWORKX.format("nx_pydot.read_dot(path)")),
    (rb"%%MatrixMarket", "Matrix Market", NETWORKX.format("DiGraph(scipy.io.mmread(path))")),
    (rb"\x80[\x02-\x05]|" + ZIP + rb"[^\0]*data\.pkl", "a pickle", "Python and `to_csv`, if you trust it"),
    (rb"SQLite format 3", "SQLite", '`sqlite3 -header -csv FILE "select * from TABLE" > edges.csv`'),
    (rb"\x93NUMPY|" + ZIP + rb"\w+\.npy", "NumPy data", f"`numpy.load` and `pandas.DataFrame(array){CSV}`"),
    (rb"\x89HDF", "HDF5", f"`pandas.read_hdf(path){CSV}`"),
    (rb"\xd0\xcf\x11\xe0|" + ZIP + rb"mimetype", "a workbook other than xlsx", "a spreadsheet's Save As"),
    (rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]", "an archive", "a program that unpacks it"),
    (rb"[\[({]+'[^'\n]*'[,:] (?!.*\t)", "printed Python data", "`ast.literal_eval` and `json.dump`"),
]
# Its first two columns are the links, so it is a table to whoever gives their numbers.
EDGE_LIST = (
    rb"(\S+ \S+ \{\}\s+)*+\S+ \S+ \{'[^']*': ",
    "an edge list of NetworkX with attributes",
    NETWORKX.format("read_edgelist(path, create_using=networkx.MultiDiGraph)"),
)


def foreign_format(start: bytes, columns_named: bool) -> str | None:
    """What to tell the user about a file that begins with `start`, if it is one of these."""
    for pattern, name, converter in FOREIGN if columns_named else [*FOREIGN, EDGE_LIST]:
        if re.match(pattern, start.lstrip(b"\xef\xbb\xbf \r\n")):
            return f"this is {name}, which kglink does not read. Get a table from it with {converter}."
    return None
