package results

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

var update = flag.Bool("update", false, "rewrite the tables and the chart")

// goal is a measure of a work, and the most that flyball's may be of the tuned incumbent's.
type goal struct {
	work, measure, title string
	most                 float64
}

var goals = []goal{
	{"rollout", "time, s", "Rollout: time, s", 0.65},
	{"rollout", "CPU, s", "Rollout: CPU, s", 0.5},
	{"rollout", "requests", "Rollout: requests", 0.6},
	{"start", "peak memory, MB", "Start: peak memory, MB", 0.33},
	{"start", "first rollout, s", "Start: first rollout, s", 0.5},
	{"fairness", "time, s", "Fairness: time, s", 0.05},
	{"graph", "time, s", "Graph: time, s", 0.3},
	{"graph", "CPU, s", "Graph: CPU, s", 0.3},
	{"graph", "requests", "Graph: requests", 0.17},
	{"federation", "time, s", "Federation: time, s", 2},
}

func (g goal) ratio(f File) Spread {
	ours, _ := f[g.work].Spread(Flyball, g.measure)
	theirs, _ := f[g.work].Spread(Tuned, g.measure)
	return ours.Over(theirs)
}

func TestPage(t *testing.T) {
	f, err := Load("results.json")
	testbed.Must(t, err)
	path := testbed.Root("docs", "performance.md")
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	page := string(text)
	for name, table := range map[string]string{"results": table(f), "shares": shares(f), "growth": growth(f)} {
		opening, closing := "<!-- go generate: "+name+" -->\n", "<!-- end -->"
		block := regexp.MustCompile("(?s)" + opening + ".*?" + closing)
		if !block.MatchString(page) {
			t.Fatalf("the page has no place for the %s", name)
		}
		page = block.ReplaceAllLiteralString(page, opening+table+closing)
	}
	testbed.Generated(t, path, page, *update)
	testbed.Generated(t, testbed.Root("docs", "performance.svg"), chart(f), *update)
}

func table(f File) string {
	text := "| Measure | flyball | Tuned | Defaults | flyball ÷ tuned | Target |\n|---|---|---|---|---|---|\n"
	for _, g := range goals {
		cells := []string{g.title}
		for _, contender := range []string{Flyball, Tuned, Defaults} {
			if s, ok := f[g.work].Spread(contender, g.measure); ok {
				cells = append(cells, s.String())
			} else {
				cells = append(cells, "")
			}
		}
		verdict := "met"
		if g.ratio(f).Median > g.most {
			verdict = "**missed**"
		}
		text += fmt.Sprintf("| %s | %v | %v: %s |\n", strings.Join(cells, " | "), g.ratio(f), g.most, verdict)
	}
	return text
}

func (f File) median(work, contender, measure string) float64 {
	s, _ := f[work].Spread(contender, measure)
	return s.Median
}

// shares sets what each program uses beside what the control plane does meanwhile.
func shares(f File) string {
	text := "| Work | Program | Its CPU, s | The rest of the machine's, s | Peak memory, MB | Of that, mapped files |\n|---|---|--:|--:|--:|--:|\n"
	for _, work := range []string{"rollout", "start", "graph", "federation"} {
		for _, contender := range []string{Flyball, Tuned} {
			of := func(measure string) float64 { return f.median(work, contender, measure) }
			if own := of("CPU, s"); own > 0 {
				text += fmt.Sprintf("| %s | %s | %s | %s | %.0f | %.0f |\n", work, contender, rounded(own), rounded(of("CPU of the machine, s")-own), of("peak memory, MB"), of("mapped files, MB"))
			}
		}
	}
	return text
}

// growth sets each work of another shape beside its usual one, and a larger one beside the same shape at the usual size.
func growth(f File) string {
	text := "| Work and flags | CPU, s | Peak memory, MB | Memory an object ÷ usual | CPU an object ÷ usual | The same for the rest of the machine |\n|---|--:|--:|--:|--:|--:|\n"
	for _, work := range slices.Sorted(maps.Keys(f)) {
		name, flags, shaped := strings.Cut(work, " ")
		if !shaped || flags == "-lean=true" || flags == "-size=1" {
			continue // These are only there to be compared with.
		}
		usual, size := name, 1.0
		if smaller, factor, sized := strings.Cut(work, " -size="); sized {
			usual = smaller
			size, _ = strconv.ParseFloat(factor, 64) // It comes last, and has been a flag's value.
		}
		if _, kept := f[usual+" -size=1"]; kept {
			usual += " -size=1" // Those runs are of the same day and build as the larger ones.
		}
		cpu := func(work string) float64 { return f.median(work, Flyball, "CPU, s") }
		rest := func(work string) float64 { return f.median(work, Flyball, "CPU of the machine, s") - cpu(work) }
		ratio := func(of func(string) float64) float64 { return of(work) / size / of(usual) }
		peak := func(work string) float64 { return f.median(work, Flyball, "peak memory, MB") }
		unmapped := func(work string) float64 { return peak(work) - f.median(work, Flyball, "mapped files, MB") }
		text += fmt.Sprintf("| %s `%s` | %s | %.0f | %.2f | %.2f | %.2f |\n", name, flags, rounded(cpu(work)), peak(work), ratio(unmapped), ratio(cpu), ratio(rest))
	}
	return text
}

// chart draws each ratio to an incumbent as a bar, with its range and its target.
func chart(f File) string {
	const left, width, row = 170, 480, 26
	x := func(ratio float64) float64 { return left + width*min(ratio, 1) }
	var body strings.Builder
	y := 34
	for _, g := range goals {
		if g.most > 1 {
			continue // Its baseline is no incumbent.
		}
		r := g.ratio(f)
		title, _, _ := strings.Cut(g.title, ",")
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+13, title)
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="18" fill="#e4e4e4"/>`, left, y, width)
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.0f" height="18" fill="#4c8fd6"/>`, left, y, x(r.Median)-left)
		fmt.Fprintf(&body, `<path d="M%.0f %dH%.0f" stroke="#000"/>`, x(r.Low), y+9, x(r.High))
		fmt.Fprintf(&body, `<path d="M%.0f %dv22" stroke="#c8401e" stroke-width="2"/>`, x(g.most), y-2)
		fmt.Fprintf(&body, `<text x="%d" y="%d">%s</text>`+"\n", left+width+8, y+13, rounded(r.Median))
		y += row
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="710" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="10" y="20">flyball (blue: median; black: range) as a share of the tuned incumbent (grey), and the target (red)</text>
%s</svg>
`, y+6, &body)
}
