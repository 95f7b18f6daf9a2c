package rbac

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/cli/rbac/audit"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/frontend/flags"
)

// auditFlags are those of `flyball rbac --audit`.
type auditFlags struct {
	on       bool
	identity audit.Identity
	account  string
	output   output.Flag
}

var auditOnly = []string{"user", "group", "service-account", "output"}

func (f *auditFlags) add(cmd *cobra.Command) {
	fs := cmd.Flags()
	fs.BoolVar(&f.on, "audit", false, "compare what an identity holds with what the slice needs; by default the slice's own account")
	fs.StringVar(&f.identity.User, "user", "", "audit this user")
	fs.StringArrayVar(&f.identity.Groups, "group", nil, "a group that the audited identity is in; may be repeated")
	fs.StringVar(&f.account, "service-account", "", "audit this ServiceAccount, as NAMESPACE/NAME")
	f.output.Add(cmd, "table", "json")
	cmd.MarkFlagsMutuallyExclusive("user", "service-account")
}

func (f *auditFlags) audited(slice string) (audit.Identity, error) {
	id := f.identity
	switch {
	case f.account != "":
		namespace, name, _ := strings.Cut(f.account, "/")
		id.User = serviceaccount.MakeUsername(namespace, name)
		if _, _, err := serviceaccount.SplitUsername(id.User); err != nil {
			return id, fmt.Errorf("--service-account must be NAMESPACE/NAME, not %q", f.account)
		}
	case id.User == "":
		id.User = serviceaccount.MakeUsername(rbac.Namespace, rbac.Account(slice))
	}
	return id, nil
}

func (f *auditFlags) run(cmd *cobra.Command, cluster *flags.Cluster, chosen *flags.Slice) error {
	_, slice, err := chosen.One()
	if err != nil {
		return err
	}
	id, err := f.audited(slice.Name)
	if err != nil {
		return err
	}
	conn, served, err := cluster.Discover(cmd.Context())
	if err != nil {
		return err
	}
	warnOfUndiscovered(cmd.ErrOrStderr(), served)
	warnOfExclusions(cmd.ErrOrStderr(), slice, served)
	report, err := audit.Run(cmd.Context(), conn, served, id, slice)
	if err != nil {
		return err
	}
	if err := output.Print(cmd.OutOrStdout(), f.output, report, auditText); err != nil {
		return err
	}
	if len(report.Missing) == 0 {
		return nil
	}
	if f.account != "" || f.identity.User != "" {
		return errors.New("rights are missing")
	}
	return errors.New("rights are missing; " + chosen.Remedy(slice.Name))
}

func auditText(p *output.Page, r audit.Report) {
	p.Line("%s, for %s: %d missing, %d surplus.", r.Identity.User, output.Count(len(r.Controllers), "controller"), len(r.Missing), len(r.Surplus))
	if len(r.Uncovered) > 0 {
		p.Line("Discovered kinds that are not covered: %s", strings.Join(r.Uncovered, ", "))
	}
	var rows [][]string
	add := func(finding string, entries []audit.Entry) {
		for _, e := range entries {
			rows = append(rows, []string{finding, e.Resource, strings.Join(e.Verbs, ","), e.Namespace, e.Name, strings.Join(e.Roles, ",")})
		}
	}
	add("missing", r.Missing)
	add("surplus", r.Surplus)
	p.Table([]string{"FINDING", "RESOURCE", "VERBS", "NAMESPACE", "NAME", "FROM"}, rows)
}
