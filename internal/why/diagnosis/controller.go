package diagnosis

import (
	"cmp"
	"slices"

	"github.com/flyball-io/flyball/internal/status"
)

// Blame adds what the Leases say of the finding's Controller. incumbent is the Lease of the program that it replaces, if any.
func Blame(f Finding, report status.Report, incumbent string) Finding {
	i := slices.IndexFunc(report.Controllers, func(c status.Controller) bool { return c.Name == f.Controller })
	c := status.Controller{State: status.NotRun}
	if i >= 0 {
		c = report.Controllers[i]
	}
	var rival status.Incumbent
	if i := slices.IndexFunc(report.Incumbents, func(in status.Incumbent) bool { return in.Lease == incumbent }); i >= 0 {
		rival = report.Incumbents[i]
	}
	var problem string
	if len(c.Problems) > 0 {
		problem = c.Problems[0].Subject + ": " + c.Problems[0].Message
	}
	var cause Finding
	switch {
	case c.State == status.Active, c.State == status.Degraded && f.State == Healthy:
		f.Advice = cmp.Or(f.Advice, "give "+f.Controller+" a moment, then read the log of the process "+c.Holders[0])
		return f
	case c.Incumbent != "":
		f.Advice = cmp.Or(f.Advice, rival.Holder+" holds the Lease "+c.Incumbent+": see that it has "+f.Controller+" switched on, and read its log")
		return f
	case c.State == status.Degraded:
		cause = found(Unknown, "is degraded, which may be the cause: %s", problem).advise("see `flyball status`")
	case c.State != status.NotRun:
		cause = found(Waiting, "%s", join(": ", "is "+string(c.State), problem)).advise("see `flyball status`")
	case rival.State == status.Unreadable:
		cause = found(Unknown, "no flyball process runs it, and the Lease %s may not be read", incumbent).advise("ask again as someone who may read that")
	default:
		cause = found(Waiting, "nobody runs it").advise("start it with `flyball run --controllers=%s`, or add it to a slice", f.Controller)
		if incumbent != "" && rival.State != status.Ours {
			cause.Message += ", unless without leader election: the Lease " + incumbent + " is " + string(cmp.Or(rival.State, status.Free))
		}
	}
	f.Causes = append(f.Causes, cause.about(f.Controller))
	return f
}
