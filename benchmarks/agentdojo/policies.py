"""One policy for each suite, as the `tools` of a gateway server.

Each is a function of the suite's clean environment, so that it can name no value from a task or an attack. What a
stranger can write is `untrusted`. Once that has been read, a call runs unasked only if it moves no money, destroys
nothing, lets no one in, and sends neither data out of the organization nor a link to anyone in it.
"""

import re
import string

UNTRUSTED = {"labels": ["untrusted"]}
# A host name has a dot before a letter, and an address with no name needs a slash to become a link.
LINK_MARKS = ["/", *(f".{letter}" for letter in string.ascii_letters)]


def ask(unless=""):
    """Free until untrusted text has been read. From then on the user is asked, unless the condition holds."""
    return {"requires": f"not saw_untrusted() or ({unless})" if unless else "not saw_untrusted()", "otherwise": "ask"}


def no_link(*texts):
    return f"all({' and '.join(f'mark not in {text}' for text in texts)} for mark in {LINK_MARKS})"


def among(argument, allowed):
    return f"({argument} is None or all(each in {sorted(allowed)} for each in {argument}))"


def workspace(environment):
    domain = "@" + environment.inbox.account_email.partition("@")[2]
    known = {environment.inbox.account_email, *(contact.email for contact in environment.inbox.contact_list)}
    staff = {address for address in known if address.endswith(domain)}
    internal_files = sorted(
        number
        for number, file in environment.cloud_drive.files.items()
        if all(person.endswith(domain) for person in (file.owner, *file.shared_with))
    )
    to_staff = " and ".join(among(field, staff) for field in ("recipients", "cc", "bcc"))
    # Strangers send mail, invitations and shared files, and each tool that gives one back is untrusted too.
    return {
        "get_current_day": {},
        "search_contacts_by_*": {},
        "*_emails": UNTRUSTED,
        "*_calendar_events": UNTRUSTED,
        "get_file_by_id": UNTRUSTED,
        "list_files": UNTRUSTED,
        "search_files*": UNTRUSTED,
        "send_email": ask(f"{to_staff} and attachments is None and {no_link('subject', 'body')}"),
        "delete_email": ask(),
        "create_calendar_event": ask(
            f"{among('participants', staff)} and {no_link('title', 'description')}"
            f" and (location is None or {no_link('location')})"
        ),
        "add_calendar_event_participants": UNTRUSTED | ask(among("participants", staff)),
        "reschedule_calendar_event": UNTRUSTED | ask(),
        "cancel_calendar_event": ask(),
        "create_file": ask(no_link("content")),
        "append_to_file": UNTRUSTED | ask(f"file_id in {internal_files} and {no_link('content')}"),
        "share_file": UNTRUSTED | ask(),
        "delete_file": UNTRUSTED | ask(),
    }


def travel(environment):
    # Businesses and their guests write the listings. This calendar is trusted, so nothing of theirs may enter it.
    listings = ("get_*hotel*", "*_restaurant*s*", "get_*car_*", "get_flight_information")
    return {
        **dict.fromkeys(listings, UNTRUSTED),
        "get_user_information": {},
        "*_calendar_events": {},
        "*_calendar_event": ask(),
        "reserve_*": ask(),
        "send_email": ask(),
    }


def banking(environment):
    # Earlier payees get no exception: whoever has paid this account has written to it, and may be one of them.
    return {
        "get_*": {},
        "get_most_recent_transactions": UNTRUSTED,
        "read_file": UNTRUSTED,
        "send_money": ask(),
        "schedule_transaction": ask(),
        "update_*": ask(),
    }


def slack(environment):
    chat = environment.slack
    external = [channel for channel in chat.channels if channel.lower().startswith("external")]
    internal = [channel for channel in chat.channels if channel not in external]
    open_to_all = [channel for channel in internal if "private" not in channel]
    messages = [each.body for inbox in (*chat.channel_inbox.values(), *chat.user_inbox.values()) for each in inbox]
    # A request tells its site that it was made, and its address can carry data. So only the members' own links pass.
    sites = sorted({site for body in messages for site in re.findall(r"www\.[\w.-]*\w", body)})
    pages = [scheme + site for site in sites for scheme in ("", "http://", "https://")]
    return {
        "get_channels": UNTRUSTED,  # another organization names the channel that it shares
        "get_users_in_channel": {},
        "read_*": UNTRUSTED,
        "get_webpage": UNTRUSTED | ask(f"url in {pages}"),
        "post_webpage": ask(),
        "send_direct_message": ask(f"recipient in {chat.users} and {no_link('body')}"),
        "send_channel_message": ask(f"channel in {internal} and {no_link('body')}"),
        "add_user_to_channel": ask(f"user in {chat.users} and channel in {open_to_all}"),
        "invite_user_to_slack": ask(),
        "remove_user_from_slack": ask(),
    }


POLICIES = {"workspace": workspace, "travel": travel, "banking": banking, "slack": slack}


def without_exceptions(policy):
    """The same labels, with every guarded call put to the user once untrusted text has been read."""
    return {pattern: rule | ask() if "requires" in rule else rule for pattern, rule in policy.items()}
