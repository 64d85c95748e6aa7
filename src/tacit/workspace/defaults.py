"""What is labelled with no configuration, and why. The tables in docs/labels.md are checked against this one."""

from __future__ import annotations

from typing import NamedTuple

from tacit.workspace.patterns import CLASSIFIED, CLOSED, PROTECTED, SETTINGS, TOKENS


class Default(NamedTuple):
    """`patterns` are as in the configuration, but a relative one with a `/` matches at any depth."""

    labels: int
    reason: str
    patterns: str


DEFAULTS = (
    # First, so that a worktree is let out of these folders' labels alone.
    Default(
        PROTECTED | SETTINGS | TOKENS,
        "A client's settings start servers and hooks, and give it permissions",
        ".claude .codex .cursor .windsurf !{.claude,.codex,.cursor,.windsurf}/worktrees/* .opencode "
        "opencode.{json,jsonc} .gemini .qwen .copilot .continue .roo .kilocode .cline .kiro .amazonq .augment .junie "
        ".trae .factory .goose .crush .crush.json crush.json .openhands .aider.conf.yml .roomodes",
    ),
    Default(
        PROTECTED | SETTINGS | TOKENS,
        "An editor's settings run tasks and tools when the folder is opened",
        ".vscode .idea .run .zed .fleet .helix .theia *.code-workspace *.sublime-project",
    ),
    Default(
        PROTECTED | SETTINGS | CLASSIFIED,
        "Lists of MCP servers start programs, and hold their keys",
        ".mcp.json .claude.json claude_desktop_config.json mcp_config.json {cline_,}mcp_settings.json",
    ),
    Default(PROTECTED | SETTINGS | CLOSED | TOKENS, "Tacit's own policy", "tacit.json"),
    Default(
        PROTECTED,
        "A client loads its instructions by itself, and any file that they name",
        "CLAUDE.md CLAUDE.*.md AGENT.md AGENTS.md AGENTS.*.md GEMINI.md QWEN.md CRUSH.md WARP.md .agent .agents "
        ".rules .cursorrules .windsurfrules .clinerules .roorules .roorules-* .kilocoderules .continuerules "
        ".goosehints .augment-guidelines .aiassistant "
        ".github/{copilot-instructions.md,instructions,prompts,chatmodes,skills} .github/{agents,hooks}",
    ),
    Default(
        PROTECTED,
        "Git runs these, or a hook manager does at the next commit",
        ".git .githooks .husky .huskyrc* husky.config.* .pre-commit-config.{yaml,yml} prek.toml {,.}lefthook{,-local} "
        "{,.}lefthook{,-local}.{yml,yaml,toml,json,jsonc} .config/lefthook* .lintstagedrc* lint-staged.config.* "
        "{,.}simple-git-hooks.{js,cjs,mjs,json} .overcommit.yml .git-hooks captainhook.json .jj",
    ),
    Default(
        PROTECTED,
        "A shell or an editor runs these on its own",
        ".direnv {,.}mise{,.*}.toml .mise .config/mise{,.toml} .rtx.toml .autoenv* .bashrc .bash_profile .bash_login "
        ".bash_logout .profile .zshrc .zshenv .zprofile .zlogin .exrc .vimrc .lvimrc .nvimrc .nvim.lua .lazy.lua "
        ".dir-locals.el .gdbinit .lldbinit .Rprofile .ripgreprc",
    ),
    Default(
        PROTECTED,
        "A development environment is built from these, partly on the host",
        ".devcontainer .devcontainer.json .gitpod.yml .replit .idx",
    ),
    Default(
        PROTECTED,
        "A CI service runs these with the repository's secrets",
        ".github/{workflows,actions,dependabot.yml} .{gitea,forgejo}/{workflows,actions} .gitlab-ci.{yml,yaml} "
        "*.gitlab-ci.yml .gitlab/ci .circleci .travis.yml {,.}appveyor.yml {,.}azure-pipelines*.{yml,yaml} "
        ".azure-pipelines .azuredevops bitbucket-pipelines.yml Jenkinsfile Jenkinsfile.* .buildkite "
        ".drone.{yml,yaml,star} .woodpecker .woodpecker.{yml,yaml} .cirrus.{yml,star} .semaphore .teamcity .tekton "
        ".builds .build.yml cloudbuild.{yaml,yml,json} buildspec.{yml,yaml} codemagic.yaml bitrise.yml",
    ),
    Default(
        PROTECTED | CLASSIFIED,
        "Stores of credentials, whose settings can also name a program to run",
        ".ssh .gnupg .netrc _netrc .npmrc .pypirc .docker .kube kubeconfig *.kubeconfig .aws .azure .gcloud "
        ".config/{gcloud,gh,hub,glab-cli,rclone} .terraformrc .envrc .envrc{.,-,_}* !.envrc.{example,sample,template}",
    ),
    Default(PROTECTED | CLASSIFIED, "Other version control keeps hooks, and copies of every file", ".hg .sl .svn .bzr"),
    Default(PROTECTED | TOKENS, "Git's settings name programs, and URLs with passwords", ".gitconfig .config/git"),
    Default(
        CLASSIFIED,
        "Variables for a program, with its keys among them",
        ".env .env.* .env-* .env_* .env[0-9]* *.env *.env.local .flaskenv .dev.vars .dev.vars.* .Renviron "
        "local.settings.json "
        "!{,*.}{example,sample,template}.env !.env{.,-,_,.*.}{example,sample,template} "
        "!.dev.vars.{example,sample,template} !.env.d.ts",
    ),
    Default(
        CLASSIFIED,
        "Private keys, and stores of them",
        "*.key *.pem *.p8 *.p12 *.pfx *.pkcs12 *.ppk *.jks *.keystore *.keytab *.kdbx *.keychain{,-db} *.ovpn "
        "id_{rsa,dsa,ecdsa,ed25519} id_{rsa,dsa,ecdsa,ed25519}{_,-}* ssh_host_*_key deploy{_,-}key secring.gpg "
        "private{,-key,_key}.{asc,gpg} sops/age wallet.dat !id_*.{pub,md,py,go,rs,js,ts,c,h,sh} "
        "!*{.,_,-}{pub,public}.{pem,key} !{pubkey,public,publickey,public_key,public-key}.{pem,key} "
        "!{cacert,ca-bundle,ca-certificates,tls-ca-bundle}.pem !/etc/{ssl,pki/tls}/cert.pem",
    ),
    Default(
        CLASSIFIED,
        "Infrastructure's state and variables hold every password in the plain",
        "*.tfstate *.tfstate.* *.tfvars *.tfvars.json *.tfplan .vault-token {,.}vault{_,-}pass{,word}{,.txt} "
        "!{example,sample}.tfvars !*.{example,sample}.tfvars",
    ),
    Default(
        CLASSIFIED,
        "Keys and tokens as services hand them out",
        "{,.}credentials.{json,yml,yaml,toml,xml,ini,csv} *{_,-}credentials.json credentials.tfrc.json .credentials "
        "{,.}secrets.{json,yml,yaml,toml,ini,properties} .secrets .secret client_secret*.json "
        "service{,_,-}account{,_,-}{,key}.json *{_,-}service{_,-}account.json *-firebase-adminsdk-*.json "
        "*accessKeys.csv token.pickle oauth_creds.json *.publishsettings key.properties keystore.properties",
    ),
    Default(
        CLASSIFIED,
        "Passwords that tools keep",
        ".git-credentials .pgpass pgpass.conf .pg_service.conf .my.cnf .mylogin.cnf .htpasswd .htdigest .s3cfg .boto "
        ".dockercfg .dockerconfigjson .databrickscfg .authinfo .password-store .sentryclirc .ftpconfig "
        "sftp-config.json wp-config.php .{cargo,gem}/credentials .{codex,composer}/auth.json opencode/auth.json "
        "huggingface/token {,.}rclone.conf .{bash,zsh,python,psql,mysql,node_repl}_history",
    ),
    Default(
        TOKENS,
        "A package manager's settings may hold a registry's token",
        ".yarnrc .yarnrc.yml {,.}bunfig.toml pip.{conf,ini} .condarc .bundle/config .m2/settings.xml "
        ".gradle/gradle.properties nuget.config auth.{json,toml} "
        "!{locale,locales,i18n,lang,messages,translations}/{,*/}auth.json",
    ),
)

# `tacit setup` writes these, or once did. Like the defaults, they are meant for the user's own files.
STARTER_PATTERNS = frozenset({"secrets", "*.key", "*.pem", "CLAUDE*.md", "AGENTS.md", ".agents", ".github"})

DEPENDENCY_FOLDERS = (
    *("node_modules", "bower_components", "jspm_packages", ".pnpm-store", ".yarn/unplugged", "site-packages"),
    *("dist-packages", "vendor/bundle", "_deps", ".build/checkouts", ".terraform/modules"),
)
_DEPENDENCY_ENDS = tuple(f"/{name}" for name in DEPENDENCY_FOLDERS)
_BUILD_FOLDERS = frozenset(
    {"target", "build", "dist", "__pycache__", ".gradle", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"}
    | {".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)
# The system's public certificates, and the files that come with its packages.
SYSTEM_FOLDERS = frozenset(
    {"/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates", "/usr/share", "/usr/lib"}
)


def is_dependency_folder(path: str) -> bool:
    """By its name alone, since the agent could write any file that would decide it."""
    return path.lower().endswith(_DEPENDENCY_ENDS)


def is_build_folder(path: str) -> bool:
    """Labels do enter these, because builds copy secrets there."""
    return path.rpartition("/")[2] in _BUILD_FOLDERS
