from gpumon.agent.endings.notes import NoteFile


def test_of_the_cells_that_end_between_two_samples_the_longest_is_reported(tmp_path):
    path, clock = tmp_path / "7-a.txt", iter(range(99))

    def cells_end(*seconds):
        with path.open("a") as file:
            for each in seconds:
                print({"time": next(clock), "cell_seconds": each, "traceback": ""}, file=file)
        cell = note.newest_cell()
        return cell and cell.seconds

    note = NoteFile(path)
    assert cells_end(900, 1) == 1  # The first ended before gpumon began to watch.
    assert [cells_end(3600, 2), cells_end(), cells_end(4)] == [3600, None, 4]
