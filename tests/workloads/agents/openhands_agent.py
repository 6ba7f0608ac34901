"""An agent on the OpenHands SDK, with its terminal and its editor. The terminal is tmux if that is
installed, and a plain pty if the second argument is `subprocess`.
"""

import os
import sys

from openhands.sdk import LLM, Agent, Conversation, Tool
from openhands.tools.file_editor import FileEditorTool
from openhands.tools.terminal import TerminalTool

task, *terminal = sys.argv[1:]
llm = LLM(model="openai/gpt-4o", api_key="dummy", base_url=os.environ["OPENAI_BASE_URL"])
settings = {"terminal_type": terminal[0]} if terminal else {}
tools = [Tool(name=TerminalTool.name, params=settings), Tool(name=FileEditorTool.name)]
conversation = Conversation(agent=Agent(llm=llm, tools=tools), workspace=os.getcwd())
conversation.send_message(task)
conversation.run()
conversation.close()
