from mcmcmc.formats.nexus.tokens import Token, parse_assignments, split_commands


def test_commands_record_block_and_line_number():
    text = "#NEXUS\n[a;\n[b]]\nBEGIN Trees;\n;Translate 1 'a;''b',\n[x\n] 2 5'_end;\nEND;\nquit"
    commands = list(split_commands(text))
    assert [(command.name, command.block, command.line, command.is_terminated) for command in commands] == [
        ("begin", "trees", 4, True),
        ("translate", "trees", 5, True),
        ("end", "trees", 8, True),
        ("quit", "", 9, False),
    ]
    assert commands[1].split_tokens() == [
        Token("1", 5),
        Token("a;'b", 5, True),
        Token(",", 5),
        Token("2", 7),
        Token("5'_end", 7),
    ]


def test_assignments_are_parsed_by_lowercase_name():
    (command,) = split_commands("format Gap = - interleave symbols=\"0 1\" missing='=';")
    assert parse_assignments(command) == {"gap": "-", "interleave": "", "symbols": "0 1", "missing": "="}
