package why

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/flyball-io/flyball/internal/cli/output"
	"github.com/flyball-io/flyball/internal/cli/why/diagnosis"
	"github.com/flyball-io/flyball/internal/composition/convention"
)

// The limits of an answer.
const (
	mostCauses   = 5
	mostFindings = 40
	longestText  = 600
	// shortestSecret leaves alone values such as "true" and "5432", which would blot out ordinary words.
	shortestSecret = 6
)

// tidy bounds a tree, and makes its text safe to print.
func tidy(f diagnosis.Finding) diagnosis.Finding {
	room := mostFindings
	return trim(f, nil, &room)
}

func trim(f diagnosis.Finding, secrets []string, room *int) diagnosis.Finding {
	*room--
	secrets = slices.Concat(secrets, f.Secrets)
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			quoted := strconv.Quote(secret)
			f.Message = strings.NewReplacer(secret, "<secret>", quoted[1:len(quoted)-1], "<secret>").Replace(f.Message)
		}
	}
	if f.HideCauses && len(f.Causes) > 0 {
		f.Causes = nil
		f.Advice = "its object's name comes from a Secret, so no more is shown: find it by the label " + convention.NodeID + ", and ask about it"
	}
	if f.Advice != "" && f.Object.Member != "" {
		f.Advice = "in " + f.Object.Member + ": " + f.Advice
	}
	for _, text := range []*string{&f.Subject, &f.Message, &f.Advice, &f.Object.Member, &f.Object.Group, &f.Object.Kind, &f.Object.Namespace, &f.Object.Name} {
		*text = safe(*text)
	}
	all := f.Causes
	f.Causes = nil
	f.Secrets = nil
	for i, cause := range all {
		// The first cause is always shown, so that no branch stops short of its end.
		if i > 0 && (i >= mostCauses || *room <= 0) {
			f.Omitted += 1 + cause.Alike
			continue
		}
		if cause.Object.Name == "" && cause.Advice != "" && f.Object.Member != "" {
			cause.Advice = "in " + f.Object.Member + ": " + cause.Advice
		}
		f.Causes = append(f.Causes, trim(cause, secrets, room))
	}
	return f
}

// safe puts text from the cluster on one line of bounded length, and spells out whatever a terminal would act on.
func safe(text string) string {
	text = output.Escape(strings.Join(strings.Fields(text), " "), unicode.IsGraphic)
	if len(text) > longestText {
		return strings.ToValidUTF8(text[:longestText], "") + "…"
	}
	return text
}
