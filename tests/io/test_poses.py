import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from navlib import NavlibError
from navlib.io import Convention, read_landmarks, read_matrix

PAIRS = np.array([[[1.5, 2, 3], [40, 50, 60]], [[7, 8, 9], [100, 110, 120]]])
POSE = np.eye(4)
POSE[:3] = np.column_stack([Rotation.random(random_state=1).as_matrix(), (10, -20, 30)])


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 3 40 50 60\n7 8 9 100 110 120\n",
        "name,x1,y1,z1,x2,y2,z2\nA,1.5,2,3,40,50,60\nB,7,8,9,100,110,120\n",
        "patient_x,patient_y,patient_z,model_x,model_y,model_z\n40,50,60,1.5,2,3\n100,110,120,7,8,9\n",
        "model_r,model_a,model_s,x (cm),y (cm),z (cm)\n-1.5,-2,3,4,5,6\n-7,-8,9,10,11,12\n",
    ],
)
def test_landmarks(saved, text):
    np.testing.assert_allclose(read_landmarks(saved("pairs.csv", text)), PAIRS)


def test_each_side_of_a_pair_has_its_own_convention(saved):
    path = saved("pairs.txt", "-1.5 -2 3 .04 .05 .06\n")
    np.testing.assert_allclose(read_landmarks(path, model=Convention(space="RAS"), patient=Convention("m")), PAIRS[:1])


def test_single_points_are_not_pairs(saved):
    with pytest.raises(NavlibError, match="6 are needed"):
        read_landmarks(saved("pairs.csv", "x,y,z\n1,2,3\n"))


def test_matrices_as_people_save_them(tmp_path, saved):
    np.save(tmp_path / "pose.npy", POSE)
    np.savetxt(tmp_path / "pose.csv", POSE, delimiter=",", header="model to patient, 4x4")
    for path in (tmp_path / "pose.npy", tmp_path / "pose.csv", saved("pose.txt", str(POSE))):
        np.testing.assert_allclose(read_matrix(path), POSE, atol=1e-7)


def test_a_matrix_moves_points_as_it_did_in_its_own_conventions(tmp_path):
    model, patient, point = Convention("m", "RAS"), Convention("m"), np.array([0.1, 0.2, 0.3])
    np.save(tmp_path / "pose.npy", POSE)
    matrix = read_matrix(tmp_path / "pose.npy", model=model, patient=patient)
    np.testing.assert_allclose((matrix @ [*model.to_navlib(point), 1])[:3], patient.to_navlib((POSE @ [*point, 1])[:3]))


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [(POSE[:3], "no 4x4"), (POSE.T, "transpose"), (POSE * (2, 2, 2, 1), "scales"), (POSE * (-1, 1, 1, 1), "mirrors")],
)
def test_what_is_no_pose_is_refused(tmp_path, matrix, cause):
    np.savetxt(tmp_path / "pose.txt", matrix)
    with pytest.raises(NavlibError, match=cause):
        read_matrix(tmp_path / "pose.txt")
