version: "2"
run:
  timeout: 40m
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    depguard:
      # Imports point one way: cli → frontend → manager → config → controllers → engine, kit, api.
      rules:
        everywhere:
          files: ["!**/sandbox/**", "!**/test/tools/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: the control loops are our own}
            - {pkg: sigs.k8s.io/controller-runtime, desc: the engine runs the controllers}
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: test against the real API server}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: test against the real API server}
        sandbox:
          files: ["**/sandbox/**"]
          allow: [$gostd, github.com/flyball-io/flyball/sandbox]
          list-mode: lax
          deny:
            - {pkg: github.com/flyball-io/flyball/, desc: the sandbox runs flyball and does not import it}
        public:
          files: ["**/kit/*.go", "**/api/**", "!$test"]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal, desc: kit and api stand alone}
        engine:
          files: ["**/internal/engine/**", "!$test"]
          list-mode: lax
          allow: [github.com/flyball-io/flyball/internal/engine]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal, desc: the engine knows no particular controller}
        core:
          files: ["**/internal/core/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/flyball-io/flyball/internal/engine
            # Logic that several core controllers share, and no controller.
            - github.com/flyball-io/flyball/internal/core/internal
            - github.com/flyball-io/flyball/internal/core/cleanup/internal
            - github.com/flyball-io/flyball/internal/core/cloud/provider
            - github.com/flyball-io/flyball/internal/core/identity/certrequest
            - github.com/flyball-io/flyball/internal/core/identity/internal
            - github.com/flyball-io/flyball/internal/core/network/internal
            - github.com/flyball-io/flyball/internal/core/storage/internal
            - github.com/flyball-io/flyball/internal/core/workload/internal
          deny:
            - {pkg: github.com/flyball-io/flyball/internal, desc: "no controller imports another, nor anything above it"}
        composition:
          files: ["**/internal/composition/**", "!$test"]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal/core, desc: the families meet through API objects}
            - {pkg: github.com/flyball-io/flyball/internal/federation, desc: the families meet through API objects}
        federation:
          files: ["**/internal/federation/**", "!$test"]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal/core, desc: the families meet through API objects}
            - {pkg: github.com/flyball-io/flyball/internal/composition, desc: the families meet through API objects}
        below-manager:
          files: ["**/internal/composition/**", "**/internal/federation/**", "**/internal/manager/rolefollower/**", "**/internal/config/**", "!$test"]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal/frontend, desc: the front ends import the manager}
            - {pkg: github.com/flyball-io/flyball/internal/manager, desc: the manager imports the controllers}
        below-frontend:
          files: ["**/internal/manager/**", "!$test"]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal/frontend, desc: the front ends import the manager}
        below-cli:
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/flyball-io/flyball/internal/cli, desc: only app imports the commands}
    misspell:
      ignore-rules: [labeller]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
