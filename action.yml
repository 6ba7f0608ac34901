name: Onlooker
description: Record an agent, and fail unless it succeeds and the kernel's record bears out its log.
branding:
  icon: eye
  color: gray-dark

inputs:
  command:
    description: The agent's command line. It is split into words as a shell would, and not expanded.
    required: true
  options:
    description: Options of `onlooker run`, such as `--brief task.md --rules reward-hacking`.
    default: ""
  secrets:
    description: Values to mask besides those that are known by form or name, one a line.
    default: ""
  working-directory:
    description: Where the agent starts, and by default its workspace.
    default: "."
  artifact:
    description: The name of the artifact with the reports and the redacted evidence. Empty for none.
    default: onlooker
  python:
    description: A Python in which Onlooker is installed. Without one, the action installs itself.
    default: ""

outputs:
  verdict:
    description: "`verified`, `violated` or `inconclusive`. Empty if there is none."
    value: ${{ steps.record.outputs.verdict }}
  folder:
    description: What is uploaded, which is onlooker.sarif, junit.xml, summary.md and run.onlooker.
    value: ${{ steps.record.outputs.folder }}
  stdout:
    description: The file with the agent's standard output. It is not masked, and not uploaded.
    value: ${{ steps.record.outputs.stdout }}
  stderr:
    description: The same for its standard error.
    value: ${{ steps.record.outputs.stderr }}

runs:
  using: composite
  steps:
    - id: install
      name: Install Onlooker
      if: inputs.python == ''
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        sh "$GITHUB_ACTION_PATH/tools/packages" libbpf1 python3-venv
        home=$(mktemp -d "$RUNNER_TEMP/onlooker-XXXXXX")
        python3 -m venv "$home"
        "$home/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        echo "python=$home/bin/python" >> "$GITHUB_OUTPUT"

    - id: record
      name: Record and judge the agent
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ONLOOKER_INPUT_PYTHON: ${{ inputs.python || steps.install.outputs.python }}
        ONLOOKER_INPUT_COMMAND: ${{ inputs.command }}
        ONLOOKER_INPUT_OPTIONS: ${{ inputs.options }}
        ONLOOKER_INPUT_SECRETS: ${{ inputs.secrets }}
      run: exec "$ONLOOKER_INPUT_PYTHON" -E -P -m onlooker.cli.action

    - name: Upload the reports and the redacted evidence
      if: ${{ !cancelled() && inputs.artifact != '' && steps.record.outputs.folder != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.record.outputs.folder }}
        if-no-files-found: error
