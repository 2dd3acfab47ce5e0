"""An execjob_epilogue hook for PBS Pro and OpenPBS that passes a job's output to nodesleuth-agent.

PBS skips mom_priv/epilogue while any execjob_epilogue hook is enabled. Install this one instead:

    qmgr -c 'create hook nodesleuth event=execjob_epilogue'
    qmgr -c 'import hook nodesleuth application/x-python default /usr/share/nodesleuth/pbs_hook.py'

PBS runs it with its embedded interpreter, which can be Python 3.6.
"""

import os
import subprocess

import pbs

# Above the agent's own limit of 8 s, and below the default hook alarm of 30 s.
TIMEOUT_SECONDS = 15
DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


def run_agent_hook() -> str:
    """Run `nodesleuth-agent hook` on the job's first node, and return its error output."""
    job = pbs.event().job
    if not job.in_ms_mom():
        return ""
    paths = [path for path in (job.stderr_file(), job.stdout_file()) if path]
    options = ["--append-mode", f"--job={job.id}", f"--user={job.euser}"]
    search_path = ":".join(filter(None, [os.environ.get("PATH"), DEFAULT_PATH]))
    result = subprocess.run(
        ["nodesleuth-agent", "hook", *options, "--", *paths],
        env={"PATH": search_path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        timeout=TIMEOUT_SECONDS,
    )
    return result.stderr.decode(errors="replace").strip()


try:
    error_message = run_agent_hook()
except Exception as error:  # An unhandled exception would reject the event and skip later hooks.
    error_message = f"cannot run nodesleuth-agent: {error}"
if error_message:
    pbs.logmsg(pbs.LOG_WARNING, f"nodesleuth-hook: {error_message}")
pbs.event().accept()
