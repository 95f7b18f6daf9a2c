package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unicode"
)

// outcome gives the documents with a space between them, or the error.
func outcome(text string) string {
	documents, err := Read(strings.NewReader(text))
	if err != nil {
		return "error: " + err.Error()
	}
	for _, document := range documents {
		if _, err := Value(document); err != nil {
			return "error: " + err.Error()
		}
	}
	return string(bytes.Join(documents, []byte(" ")))
}

func TestRead(t *testing.T) {
	fillsBuffer := `{"a":"` + strings.Repeat("x", 4096-8) + `"}`
	for name, tt := range map[string]struct{ text, want string }{
		"JSON escapes":            {`{"a":"\ud83d\ude80\/"}`, `{"a":"\ud83d\ude80\/"}`},
		"JSON objects in a row":   {"{\"a\":1}{\"a\":2}\n{\"a\":3}", `{"a":1} {"a":2} {"a":3}`},
		"JSON among YAML":         {"{\"a\":\"\\/\"}\n# note\n---\nb: 2\n---\n{c: 3}", `{"a":"\/"} {"b":2} {"c":3}`},
		"merge key with override": {"a: &a {x: 1, z: 2}\nb:\n  <<: *a\n  z: 3", `{"a":{"x":1,"z":2},"b":{"x":1,"z":3}}`},
		"a quoted merge key":      {`"<<": {a: 1}`, `{"\u003c\u003c":{"a":1}}`},
		"a repeated key":          {"a: 1\na: 2", `{"a":2}`},
		"empty documents":         {"---\n# nothing\n---\n---\na: 1\n...\n---\nnull\n", `{"a":1}`},
		"indented throughout":     {"  a: 1\n  b: 2\n", `{"a":1,"b":2}`},
		"CR":                      {"a: |\r  x\r---\rb: 2\r", `{"a":"x\n"} {"b":2}`},
		"CRLF":                    {"a: |\r\n  x\r\n---\r\nb: 2\r\n", `{"a":"x\n"} {"b":2}`},
		"JSON with a BOM":         {"\ufeff{\"a\":\"\\/\"}", `{"a":"\/"}`},
		"UTF-16":                  {"\xff\xfea\x00:\x00 \x00\xe9\x00", `{"a":"é"}`},
		"no line end":             {fillsBuffer, fillsBuffer},
		"brackets in a string":    {`a: '\"` + strings.Repeat("[", 300) + `'`, `{"a":"\\\"` + strings.Repeat("[", 300) + `"}`},
	} {
		if got := outcome(tt.text); got != tt.want {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
}

func TestNothingIsLostInSilence(t *testing.T) {
	for text, want := range map[string]string{
		"{a: 1}\n{a: 2}\n":             "more follows",
		"a: 1\n...\nb: 2\n":            "more follows",
		"# note\n a: 1\nb: 2\n":        "more follows",
		`{"a":1}{"a":2}{"a":`:          "error: ",
		"{\"a\":\"caf\xe9\"}":          "not UTF-8",
		"a: 1\n---\nb: 1\nc: d: e\n":   "starts at line 3: error converting YAML to JSON: yaml: line 2",
		"{\n\"a\": 1\n\"b\": [\n2]\n}": "line 2",
	} {
		if got := outcome(text); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %q", text, got, want)
		}
	}
}

func TestFilesThatSwellAreRefused(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + "]\n" }
	nest := func(opening, closing string, n int) string {
		return strings.Repeat(opening, n) + "1" + strings.Repeat(closing, n)
	}
	long := "text: &t " + strings.Repeat("x", 200_000) + "\nlist: "
	doubling := "a0: &a0 {k: v}\n"
	for i := range 60 {
		doubling += fmt.Sprintf("a%d: &a%d {<<: [*a%d, *a%d]}\n", i+1, i+1, i, i)
	}
	for name, tt := range map[string]struct{ text, want string }{
		"aliases of a long text":    {long + list("*t", 20_000), "aliases written out"},
		"the same, after JSON":      {"{}\n" + long + list("*t", 20_000), "aliases written out"},
		"aliases in many documents": {strings.Repeat(long+list("*t", 10)+"---\n", 20), "aliases written out"},
		"aliases of escapes":        {"text: &t a" + strings.Repeat("<", 100_000) + "\nlist: " + list("*t", 100), "aliases written out"},
		"merges that double":        {doubling, "aliases written out"},
		"an alias in its anchor":    {"a: &a [*a]", "nested deeper"},
		"deep YAML":                 {"a: " + nest("{a: ", "}", 9000), "nested deeper"},
		"deep JSON":                 {nest(`{"a":`, "}", maxNesting+1), "nested deeper"},
		"many nested maps":          {"a: " + list(nest("{a: ", "}", 100), 6000), "for a YAML document"},
		"many nested lists":         {strings.Repeat(nest("- ", "", 100)+"\n", 6000), "for a YAML document"},
		"many JSON items":           {`{"a":` + list("0", maxFileParts) + "}", "for a file"},
		"many JSON values":          {"{}" + strings.Repeat(" 1", maxFileParts), "for a file"},
		"too long":                  {strings.Repeat("#", Limit+1), "limit of 32 MiB"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := outcome(tt.text)
		runtime.ReadMemStats(&after)
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %.200s, want %q", name, got, tt.want)
		}
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 400 {
			t.Errorf("%s: allocated %d MiB", name, allocated)
		}
	}
}

func TestAClustersCRDsFit(t *testing.T) {
	var text strings.Builder
	text.WriteString("kind: List\nitems:\n")
	for text.Len() < 21<<20 {
		text.WriteString("- properties:\n")
		for i := range 100 {
			fmt.Fprintf(&text, "                    field%d:\n                      description: What it is for, and when to set it.\n                      type: string\n", i)
		}
	}
	if documents, err := Read(strings.NewReader(text.String())); err != nil || len(documents) != 1 {
		t.Errorf("got %d documents, %v", len(documents), err)
	}
}

func TestLoadRefusesRepeatedAndUnknownKeys(t *testing.T) {
	for text, want := range map[string]string{
		"a: &a {x: 1, z: 2}\nb: {<<: *a, z: 3}":  "{map[x:1 z:2] map[x:1 z:3]} <nil>",
		"a: {}\nb: {}\na: {}":                    `line 3: key "a" already set`,
		"a: &a {x: 1}\nb: {<<: *a, z: 1, z: 2}":  `key "z" already set`,
		"b: {<<: {x: 1}, x: 2}":                  "map[x:2]} <nil>",
		"a: {x: 1, 'x': 2}":                      `key "x" already set`,
		`{"a": {"x": 1, "x": 2}}`:                `duplicate field "a.x"`,
		strings.Repeat("a: 1\n", maxConfigParts): "for configuration",
		`{"a": {}} {"b": {}}`:                    "holds 2 documents",
		`"\e[2J": 1`:                             `unknown key "\x1b[2J"`,
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var into struct {
			A map[string]int `json:"a"`
			B map[string]int `json:"b"`
		}
		err := Load(path, &into)
		if got := fmt.Sprint(into, err); !strings.Contains(got, want) {
			t.Errorf("%.80q: got %s, want %s", text, got, want)
		}
	}
}

func TestOrdinaryDocumentsAreParsedOnce(t *testing.T) {
	for text, want := range map[string]bool{
		"controllers: ['*', -job]\nrule: a && b * c\n": false,
		"---\n# note\na: {b: 1}\n":                     false,
		"a: &x 1\nb: *x\n":                             true,
	} {
		if got := needsInspection([]byte(text)); got != want {
			t.Errorf("%q needs inspection: %t", text, got)
		}
	}
}

func TestWholeNumbersAreIntegers(t *testing.T) {
	got, err := Value([]byte(`{"a": [2.0, 1e3, 0.5, 1e30, 9007199254740993]}`))
	want := map[string]any{"a": []any{int64(2), int64(1000), 0.5, 1e30, int64(9007199254740993)}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestNoCharacterChanges(t *testing.T) {
	alphabet := []rune("a1 \t\n\r\x00\x1b\x7f\u0085\u009b\u00a0\u2028\u2029\ufeff\uffff🚀\\/\"'#:-.<&*")
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var want string
		for range random.IntN(6) {
			want += string(alphabet[random.IntN(len(alphabet))])
		}
		asJSON, _ := json.Marshal(map[string]string{"a": want, "z": "last"})
		asYAML, err := Marshal(map[string]string{"a": want, "z": "last"})
		if err != nil || bytes.ContainsFunc(asYAML, func(c rune) bool { return c != '\n' && unicode.IsControl(c) }) {
			t.Fatalf("%q is written as %q, %v", want, asYAML, err)
		}
		for _, text := range []string{string(asJSON), string(asYAML)} {
			var got map[string]string
			if err := json.Unmarshal([]byte(outcome(text)), &got); err != nil || got["a"] != want {
				t.Fatalf("%q is read as %q, want %q", text, outcome(text), want)
			}
		}
	}
}
