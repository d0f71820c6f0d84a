"""What some doors cannot do, and why. Each case checks what such a door does instead."""

from tests.doors.editor import Acp
from tests.doors.served import Chat, Jobs, Notes
from tests.doors.terminal import Ask, Pipe, Terminal
from tests.doors.web import Cockpit, Completions

DOORS = (Terminal, Pipe, Ask, Chat, Completions, Cockpit, Acp, Notes, Jobs)

LACKS = {
    "steer": {
        Pipe: "It reads a line only when the turn before has ended.",
        Ask: "It takes one message. Another is a second process.",
        Completions: "Each request has its own reply, so a second one is a second turn.",
        Notes: "Each ticked box is a conversation of its own.",
        Jobs: "Each run is a conversation of its own.",
    },
    "read during a turn": {
        Pipe: "A script's lines must be answered in their order.",
        Ask: "It takes one message.",
    },
    "ask": {
        Pipe: "The next line is a message, written before any question was seen.",
        Ask: "Without a terminal, as here, nobody is there.",
        Completions: "The protocol has no way to ask during a reply.",
        Notes: "Nobody is there.",
    },
    "wait within a turn": {
        Jobs: "A run pauses to ask, and waits for days. tests/jobs/test_questions.py has that.",
    },
    "hand over": {
        **dict.fromkeys((Pipe, Ask, Completions, Notes), "Nobody can approve the request."),
        Acp: "An editor's session has one profile, and no place for another's answer.",
    },
    "run commands": {
        Ask: "Its flags do that. A slash names a skill.",
        Notes: "Whoever can write a note could run them. A slash names a skill.",
        Jobs: "A run has no earlier turns to act on. A slash names a skill.",
    },
    "run /new": {
        Completions: "The client chooses the conversation, by the messages that it sends.",
    },
    "show the old reply after /new": {
        Cockpit: "The page shows one conversation, and lists the others.",
    },
    "go on": {
        Notes: "Each ticked box is a conversation of its own.",
        Jobs: "Each run is a conversation of its own.",
    },
    "go on after a kill": {
        Completions: "No reply was ever sent, so what the client sends next matches no transcript.",
    },
    "finish a cut-off turn": {
        **dict.fromkeys((Terminal, Pipe, Ask, Cockpit, Acp), "The person says whether to go on."),
        Completions: "The request has failed, so nobody would get the reply.",
        Jobs: "A run happens once at most. It is reported as failed.",
    },
}


def can(door, *abilities):
    return not any(isinstance(door, tuple(LACKS[each])) for each in abilities)
