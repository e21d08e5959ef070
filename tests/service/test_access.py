import httpx
import pytest

from failsoft.errors import SettingsError
from failsoft.runtime.access import check_safe_to_serve
from failsoft.workspace.settings import Settings
from tests.service.site import TOKEN

BODY = {"user_id": 1}


def statuses(client, token):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with httpx.Client(base_url=client.base_url, headers=headers) as caller:
        guarded = [
            caller.post("/v1/score", json=BODY),
            caller.post("/v1/score/batch", json={"user_id": [1]}),
            caller.get("/v1/empties"),
            caller.get("/metrics"),
        ]
        public = map(caller.get, ["/healthz", "/readyz", "/docs", "/openapi.json"])
        return {each.status_code for each in guarded}, {each.status_code for each in public}


def test_a_key_guards_all_but_the_probes_and_static_pages(shared_site):
    with shared_site.serving_chaos(api_key="the-key\n") as client:
        assert statuses(client, None) == statuses(client, "the-ke") == ({401}, {200})
        assert statuses(client, "the-key") == statuses(client, TOKEN) == ({200}, {200})


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"host": "0.0.0.0"}, "FAILSOFT_API_KEY"),
        ({"host": "scores.example"}, "FAILSOFT_API_KEY"),
        ({"host": "0.0.0.0", "api_key": " "}, "FAILSOFT_API_KEY"),
        ({"chaos": True}, "FAILSOFT_ADMIN_TOKEN"),
        ({"chaos": True, "admin_token": "\n"}, "FAILSOFT_ADMIN_TOKEN"),
        ({"chaos": True, "admin_token": "same", "api_key": "same"}, "differ"),
    ],
)
def test_an_unsafe_start_is_refused(given, remedy):
    with pytest.raises(SettingsError, match=remedy):
        check_safe_to_serve(Settings(**given))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000", "Host": "localhost:8000"}, 403),
        ({"Origin": "http://other.example:8000", "Host": "other.example:8000"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Origin": "http://localhost:8000", "Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://scores.example", "Host": "127.0.0.1:8000"}, 200),
    ],
)
def test_another_sites_page_cannot_score(shared_site, headers, status):
    with shared_site.serving(allowed_hosts=["scores.example"]) as client:
        for response in (
            client.post("/v1/score", json=BODY, headers=headers),
            client.get("/metrics", headers=headers),
        ):
            assert response.status_code == status
            assert "access-control-allow-origin" not in response.headers
