import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from navlib import NavlibError
from navlib.io import read_cloud, read_target

POINTS = np.array([[12.5, -40.25, 7], [-3, 8.75, 110.5]])
NAMED = {
    "plain": "label,x,y,z\nA,12.5,-40.25,7\nB,-3,8.75,110.5\n",
    "no header": "A,12.5,-40.25,7\nB,-3,8.75,110.5",
    "Excel": "\ufeffName;X;Y;Z;\r\nA;12,5;-40,25;7;\r\n;;;;\r\nB;-3;8,75;110,5;\r\n",
    "title": "Targets of case 12,,,\n\nlabel,x,y,z\nA,12.5,-40.25,7\nB,-3,8.75,110.5\n",
    "title with numbers": "Case,12,scan,3\nlabel,x,y,z\nA,12.5,-40.25,7\nB,-3,8.75,110.5\n",
    "tabs": "z\tlabel\ty\tx\n7\tA\t-40.25\t12.5\n110.5\tB\t8.75\t-3\n",
    "aligned": "# name  x  y  z\n  A   12.5  \u221240.25    7\n  B   -3      8.75  110.5\n",
    "quoted": '"label","x","y","z"\n"A", "12.5", "-40.25", "7"\n"B", "-3", "8.75", "1.105e2"\n',
    "pandas": ",name,radius,posX,posY,posZ\n0,A,4,12.5,-40.25,7\n1,B,5,-3,8.75,110.5\n",
    "metres": "label,x (m),y (m),z (m)\nA,0.0125,-0.04025,0.007\nB,-0.003,0.00875,0.1105\n",
    "Slicer": "label,r,a,s,defined\nA,-12.5,40.25,7,1\nunplaced,0,0,0,0\nB,3,-8.75,110.5,1\n",
    "marked": "# SPACE=RAS\nA,-12.5,40.25,7\nB,3,-8.75,110.5\n",
    "fcsv": "# CoordinateSystem = 0\n# columns = id,x,y,z,ow,label\nn1,-12.5,40.25,7,0,A\nn2,3,-8.75,110.5,0,B\n",
}


@pytest.mark.parametrize("text", NAMED.values(), ids=NAMED)
def test_tables_as_people_save_them_are_read_and_written_back(saved, tmp_path, text):
    path = saved("targets.csv", text)
    target = read_target(path)
    np.testing.assert_allclose(target.points, POINTS)
    np.testing.assert_allclose(read_cloud(path), POINTS)
    assert target.labels == ["A", "B"]

    target.write(tmp_path / "moved.csv", POINTS + 1.5)
    again = read_target(tmp_path / "moved.csv")
    np.testing.assert_allclose(again.points, POINTS + 1.5)
    assert (again.labels, again.convention) == (target.labels, target.convention)


@pytest.mark.parametrize(
    "text",
    [
        "12.5 -40.25 7\n-3 8.75 110.5\n",
        "12,5 -40,25 7\n-3 8,75 110,5\n",
        "1,12.5,-40.25,7\n2,-3,8.75,110.5\n",
        "2\n12.5 -40.25 7\n-3 8.75 110.5\n",
        "0,1,2\n12.5,-40.25,7\n-3,8.75,110.5\n",
        ",0,1,2\n0,12.5,-40.25,7\n1,-3,8.75,110.5\n",
    ],
)
def test_rows_without_names_are_numbered(saved, text):
    target = read_target(saved("targets.txt", text))
    np.testing.assert_allclose(target.points, POINTS)
    assert target.labels in (["1", "2"], ["0", "1"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n4,5\n", "line 3: the row is cut short"),
        ("x,y,z\n1,2,3\n4,five,6\n", "line 3: 'five'"),
        ("x,y,z\n1,2,3\n4,,6\n", "line 3: ''"),
        ("A,1,o,?\nB,4,5,6\nC,7,8,9\n", "line 1: 'o'"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: there are 6 cells for 3 columns"),
        ('x,y,z\n"1,234",2.5,3\n4.5,5,6\n', "line 2: the mark in '1,234'"),
        ("x\ty\tz\n1,234\t2\t3\n", "line 2: the mark in '1,234'"),
        ("7,1.5,2,3\n12,4,5,6\n", "may be an id or x"),
        ("7.5,1.5,2,3\n12,4,5,6\n", "Add a header"),
        ("label,x,y,z\nA,1,2,3\nTotal,1,2,3\n", "line 3: 'Total'"),
        ("x,y\n1,2\n", "three numbers"),
        ("x,y,z\n", "no points"),
        ("x (mm),y (mm),z (cm)\n1,2,3\n", "units"),
        ("x (in),y (in),z (in)\n1,2,3\n", "units"),
        ("label,x,y,z\nL\xe4sion,1,2,3\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_doubtful_table_names_the_line_and_the_cause(saved, text, cause):
    with pytest.raises(NavlibError, match=f"targets.csv.*{cause}"):
        read_target(saved("targets.csv", text))


def test_written_tables_keep_their_style_and_run_no_formula(saved, tmp_path):
    target = read_target(saved("a.csv", 'name;x;y;z;note\n=1+1;1,5;2;3;"a;b"\n'))
    target.write(tmp_path / "b.csv", np.array([[-0.25, 4, 5]]))
    assert (tmp_path / "b.csv").read_text() == 'name;x;y;z;note\n\'=1+1;-0,25;4;5;"a;b"\n'


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(*[st.floats(-2000, 2000)] * 3), min_size=1, max_size=5),
    label=st.text(st.sampled_from('ab 1,;."#ü'), min_size=1, max_size=8).filter(lambda text: text == text.strip()),
    delimiter=st.sampled_from(",;\t "),
)
def test_any_quoted_label_and_any_number_survive(tmp_path_factory, rows, label, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    quoted = '"' + label.replace('"', '""') + '"'
    lines = [["label", "x", "y", "z"], *([quoted, *map(repr, row)] for row in rows)]
    path.write_text("\n".join(map(delimiter.join, lines)), encoding="utf-8")
    target = read_target(path)
    np.testing.assert_array_equal(target.points, rows)
    target.write(path, target.points)
    np.testing.assert_allclose(read_target(path).points, rows, atol=1e-5)
    assert read_target(path).labels == [label] * len(rows)
