"""Requests to the admin's change lists."""


def run_action(client, url, action, *record_ids, **fields):
    return client.post(url, {"action": action, "_selected_action": record_ids, **fields}, follow=True)


def search_records(client, url, search_term):
    return list(client.get(url, {"q": search_term}).context["cl"].result_list)
