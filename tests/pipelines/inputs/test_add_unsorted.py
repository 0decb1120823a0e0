def test_photos_in_a_cameras_folder_stay_unlabelled_once_classes_are_declared(ws, image_folder):
    root = image_folder({"DCIM/100CANON": 3})
    assert ws.add(root, classes="cat,dog").classes == ["cat", "dog"]
    image_folder({"DCIM/100CANON": 4})
    assert "7 unlabelled" in ws.add(root).summary
