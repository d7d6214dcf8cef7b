import gzip
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kanident.data.limits import MAX_UPLOAD_BYTES, MEGABYTE
from tests.service.deployments import CSV, INPUT, OUTPUT, TIME, WAIT, assert_problem, how_it_ran

ARRAYS = {"time": TIME, "input": INPUT, "output": OUTPUT}
FORMS = {
    "json": {"json": ARRAYS | {"options": {"seed": 3, "exclude": [[20.5, 25.5]]}}},
    "form": {"files": {"file": ("kiln.csv", CSV)}, "data": {"seed": 3, "exclude": "[[20.5,25.5]]", "gain": ""}},
    "raw": {"content": CSV, "params": {"seed": 3, "exclude": "[20.5,25.5]"}},
    "gzip": {"content": gzip.compress(CSV.encode()), "params": {"seed": 3, "exclude": "[20.5,25.5]"}},
}


def newest(service):
    return service.http.get("/v1/jobs?limit=1").json()["jobs"]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_carries_the_record_and_options_and_previews_alike(embedded, form):
    job = embedded.http.post("/v1/jobs", headers=WAIT, **FORMS[form]).json()
    record = job["result"]["record"]
    assert (how_it_ran(job)["seed"], record["rows_read"], record["rows_used"]) == (3, 60, 55)
    assert job["name"] == ("kiln.csv" if form == "form" else None)

    preview = embedded.http.post("/v1/records/preview", **FORMS[form]).json()
    assert {name: preview[name] for name in record} == record
    assert [column["role"] for column in preview["columns"]] == ["time", "input", "output"]
    assert "vega-lite" in preview["plot"]["$schema"]
    assert newest(embedded)[0]["id"] == job["id"]


@pytest.mark.parametrize(
    ("upload", "names"),
    [
        ({"files": [("file", ("a.csv", CSV)), ("file", ("b.gz", gzip.compress(CSV.encode())))]}, ["a.csv", "b.gz"]),
        ({"json": {"runs": [ARRAYS, ARRAYS | {"name": "warm"}]}}, ["run 1", "warm"]),
    ],
)
def test_several_runs_make_one_job(embedded, upload, names):
    record = embedded.http.post("/v1/jobs", headers=WAIT, **upload).json()["result"]["record"]
    assert ([run["name"] for run in record["runs"]], record["rows_used"]) == (names, 120)
    assert embedded.http.post("/v1/records/preview", **upload).json()["runs"] == record["runs"]


def test_an_option_may_be_repeated(embedded):
    table = "t,u,a,b\n" + "".join(f"{t},{u},{y},{-y}\n" for t, u, y in zip(TIME, INPUT, OUTPUT, strict=True))
    preview = embedded.http.post("/v1/records/preview?output_column=a&output_column=b", content=table).json()
    assert [column["role"] for column in preview["columns"]] == ["time", "input", "output", "output"]


@pytest.mark.parametrize(
    ("upload", "status", "code", "says"),
    [
        ({"content": b""}, 422, "unusable_record", "empty"),
        ({"content": bytes(range(256)) * 9}, 422, "unusable_record", ""),
        ({"json": ARRAYS | {"output": OUTPUT[1:]}}, 422, "unusable_record", "59"),
        ({"content": CSV, "params": {"pols": 2}}, 422, "invalid_option", "'pols'"),
        ({"content": CSV, "params": {"width": "[1,9999,1]"}}, 422, "invalid_option", "width"),
        ({"content": CSV, "params": {"poles": [1, 2]}}, 422, "invalid_option", "twice"),
        ({"files": {"upload": ("a.csv", CSV)}}, 422, "unusable_record", "`file`"),
        ({"files": [("file", ("a.csv", CSV)), ("file2", ("b.csv", CSV))]}, 422, "unusable_record", "`file`"),
        ({"files": [("file", ("a.csv", CSV)), ("file", ("b.csv", ""))]}, 422, "unusable_record", "In b.csv"),
        ({"files": [("file", ("a.csv", CSV))] * 33}, 413, "record_too_large", "limit of 32"),
        ({"content": CSV, "headers": {"Content-Type": "multipart/form-data"}}, 400, "bad_request", "boundary"),
    ],
)
def test_a_bad_upload_names_its_cause_and_makes_no_job(embedded, upload, status, code, says):
    before = newest(embedded)
    assert_problem(embedded.http.post("/v1/jobs", **upload), status, code, says)
    assert newest(embedded) == before


def test_other_mistakes_are_problem_documents_too(embedded):
    assert_problem(embedded.http.get("/v1/jobs/unknown%00"), 404, "not_found")
    assert_problem(embedded.http.get("/v2/jobs"), 404, "not_found", "/v2/jobs")
    assert_problem(embedded.http.put("/v1/jobs"), 405, "method_not_allowed")
    assert_problem(embedded.http.get("/v1/jobs?limit=0"), 422, "invalid_request", "limit")


def test_a_declared_length_past_the_limit_is_refused_before_the_body_is_sent(embedded):
    with socket.create_connection(("127.0.0.1", embedded.http.base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("content_type", ["text/csv", "multipart/form-data; boundary=b"])
def test_a_stream_past_the_limit_is_refused_without_being_held_in_memory(embedded, content_type):
    api = psutil.Process(embedded.api.popen.pid)
    sizes = []

    def chunks():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
        for _ in range(MAX_UPLOAD_BYTES // MEGABYTE + 8):
            sizes.append(api.memory_info().rss)
            yield b"1,2\n" * (MEGABYTE // 4)

    response = embedded.http.post("/v1/jobs", content=chunks(), headers={"Content-Type": content_type})
    assert_problem(response, 413, "record_too_large", "128 MB")
    assert max(sizes) - sizes[0] < MAX_UPLOAD_BYTES / 4


def test_a_reader_that_hangs_and_then_dies_harms_only_its_own_upload(embedded):
    packed = gzip.compress(CSV.encode())
    assert embedded.http.post("/v1/records/preview", content=packed).status_code == 200
    readers = embedded.api.readers()
    large = "t,y\n" + "".join(f"{t},{min(t, 9999)}\n" for t in range(200_000))
    for reader in readers:
        reader.suspend()
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(embedded.http.post, "/v1/jobs", content=large)
        with pytest.raises(TimeoutError):
            stuck.result(timeout=2)
        assert embedded.post(headers=WAIT).status_code == 200
        for reader in readers:
            reader.kill()
        assert_problem(stuck.result(), 422, "unusable_record", "damaged")
    assert (
        embedded.http.post("/v1/jobs", content=large, headers=WAIT).json()["result"]["record"]["rows_read"] == 200_000
    )
