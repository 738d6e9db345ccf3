name: Toki
description: Installs Toki, and adds JUnit reports to its test history

inputs:
  reports:
    description: JUnit XML files, or folders to search for them, one on each line. With none, Toki is only installed.
  token:
    description: What `toki token --role ingest` printed. The default is TOKI_TOKEN.
  configuration:
    description: A name for this job's toolchain, features and variables
  project:
    description: The project to add the results to. The default is the checkout's.
  platform:
    description: The platform that the tests ran on, as OS-ARCH. The default is the runner's.
  repeats:
    description: "`retries` if cases of one name in a report are tries of one test"
  version:
    description: The release to install. The default is the action's own version.
  releases-url:
    description: The address that holds a folder vVERSION for each release. The default is the releases of the action's repository.

runs:
  using: composite
  steps:
    - shell: bash
      env:
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_CONFIGURATION: ${{ inputs.configuration }}
        INPUT_PROJECT: ${{ inputs.project }}
        INPUT_PLATFORM: ${{ inputs.platform }}
        INPUT_REPEATS: ${{ inputs.repeats }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_RELEASES_URL: ${{ inputs.releases-url }}
        # GitHub leaves its own variable for this empty in a composite action.
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: bash "$GITHUB_ACTION_PATH/.github/action/run"
