"""Writes the completion for bash. It needs nothing from the package bash-completion."""

from collections.abc import Iterator

from scripts.manual.help_text import Command, Flag, Program

SCRIPT = """# Completion of shears for bash, written by tools/make_manual.py.

# Sets what may follow FLAG of COMMAND, or with no FLAG stand alone. Fails if FLAG takes no value.
_shears_value() {
  case "$1 $2" in
@VALUES@
    *) return 1 ;;
  esac
}

_shears() {
  local command=${COMP_WORDS[1]} word=$2 flag=$3 words='' paths='' list='' before=''
  # Bash makes three words of --flag=value.
  [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
  if ((COMP_CWORD == 1)); then
    words='@COMMANDS@'
    [[ $word != -* ]] || words='--help --version'
  elif [[ $flag == -* ]] && _shears_value "$command" "$flag"; then
    if [[ $list && $word == *,* ]]; then before=${word%,*},; fi
  elif [[ $word == -* ]] || ! _shears_value "$command" ''; then
    case $command in
@FLAGS@
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -P "$before" -W "$words" -- "${word#"$before"}")
  # Readline completes and quotes a path itself, if no word fits.
  [[ -z $paths ]] || compopt -o "$paths"
}

complete -F _shears shears
"""


def settings(flag: Flag) -> Iterator[str]:
    if flag.choices:
        yield f"words='{' '.join(flag.choices)}'"
        if flag.is_list:
            yield "list=yes"
    if flag.takes_file:
        yield "paths=default"
    if flag.takes_folder:
        yield "paths=dirnames"


def value_cases(command: Command) -> Iterator[str]:
    patterns: dict[str, list[str]] = {}
    for flag in command.flags:
        if flag.value:
            alike = patterns.setdefault(" ".join(settings(flag)), [])
            alike += [f"'{command.name} {name}'" for name in flag.names or [""]]
    for action, alike in patterns.items():
        yield f"    {' | '.join(alike)}) {action} ;;"


def flags_case(command: Command) -> str:
    names = " ".join(name for flag in command.flags for name in flag.names)
    return f"      {command.name}) words='{names}' ;;"


def write(program: Program) -> str:
    commands = program.commands
    return (
        SCRIPT.replace("@COMMANDS@", " ".join(command.name for command in commands))
        .replace("@VALUES@", "\n".join(case for each in commands for case in value_cases(each)))
        .replace("@FLAGS@", "\n".join(map(flags_case, commands)))
    )
