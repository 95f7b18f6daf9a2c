package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flyball-io/flyball/internal/cli/status"
)

// CheckController adds what the Leases say of the finding's Controller. incumbent is the Lease of the program that it replaces, if any.
func CheckController(f Finding, report status.Report, incumbent string) Finding {
	i := slices.IndexFunc(report.Controllers, func(c status.Controller) bool { return c.Name == f.Controller })
	c := status.Controller{State: status.NotRun}
	if i >= 0 {
		c = report.Controllers[i]
	}
	var lease status.Incumbent
	if i := slices.IndexFunc(report.Incumbents, func(in status.Incumbent) bool { return in.Lease == incumbent }); i >= 0 {
		lease = report.Incumbents[i]
	}
	var problem string
	if len(c.Problems) > 0 {
		problem = c.Problems[0].Subject + ": " + c.Problems[0].Message
	}
	var cause Finding
	switch {
	case c.State == status.Active || (c.State == status.Degraded && f.State == Healthy):
		process := c.Holders[0]
		if len(c.Holders) > 1 {
			process = "that `flyball status -n NAMESPACE` names"
		}
		f.Advice = cmp.Or(f.Advice, "give "+f.Controller+" a moment, then read the log of the process "+process)
		return f
	case c.Incumbent != "":
		f.Advice = cmp.Or(f.Advice, lease.Holder+" holds the Lease "+c.Incumbent+": see that it has "+f.Controller+" switched on, and read its log")
		return f
	case c.State == status.Degraded:
		cause = found(Unknown, "is degraded, which may be the cause: %s", problem).advise("see `flyball status`")
	case c.State == status.Partial:
		cause = found(Unknown, "has no holder for some namespaces, which may be the cause").advise("see `flyball status -n NAMESPACE`")
	case c.State != status.NotRun:
		cause = found(Waiting, "%s", join(": ", "is "+string(c.State), problem)).advise("see `flyball status`")
	case lease.State == status.Unreadable:
		cause = found(Unknown, "no flyball process runs it, and the Lease %s may not be read", incumbent).advise("ask again as someone who may read that")
	default:
		cause = found(Waiting, "nobody runs it").advise("start it with `flyball run --controllers=%s`, or add it to a slice", f.Controller)
		if incumbent != "" && lease.State != status.Ours {
			cause.Message += fmt.Sprintf(": no flyball process has it, and the Lease %s is %s", incumbent, cmp.Or(lease.State, status.Free))
			cause.Advice += "; if another program runs it without leader election, read that one's log"
		}
	}
	f.Causes = append(f.Causes, cause.about(f.Controller))
	return f
}
