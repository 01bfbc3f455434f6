package main

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"
)

const (
	pagePath   = "docs/performance.md"
	plotFolder = "plots" // beside the page
	readmePath = "README.md"
)

//go:embed templates
var templates embed.FS

// A page is docs/performance.md. The file is the only record of earlier runs:
// comments in it mark each section, and hold the rows for README.
type page struct {
	machine  string            // a table
	sections map[string]string // Markdown, by name
}

var (
	sectionPattern  = regexp.MustCompile(`(?s)<!-- section (\S+) -->\n(.*?)<!-- end of section -->\n`)
	headlinePattern = regexp.MustCompile(`(?m)^<!-- headline (.*) -->$`)
	readmePattern   = regexp.MustCompile(`(?s)(<!-- make bench writes these rows -->\n).*?(<!-- end of rows -->\n)`)
)

// resumePage starts a page, with the sections of an old one if that is from the same machine.
func resumePage(old, machine string) *page {
	p := &page{machine: machine, sections: map[string]string{}}
	if strings.Contains(old, "\n\n"+machine+"\n") {
		for _, match := range sectionPattern.FindAllStringSubmatch(old, -1) {
			p.sections[match[1]] = match[2]
		}
	}
	return p
}

func (p *page) markdown() (string, error) {
	var body strings.Builder
	for _, s := range sections {
		text, measured := p.sections[s.name]
		if !measured {
			var err error
			if text, err = unmeasured("run `make bench ONLY=" + s.name + "`").markdown(s); err != nil {
				return "", err
			}
		}
		fmt.Fprintf(&body, "<!-- section %s -->\n%s<!-- end of section -->\n\n", s.name, text)
	}
	return fill("page", map[string]string{"machine": p.machine, "sections": body.String()})
}

func (r *report) markdown(s section) (string, error) {
	text, err := fill(s.name, r.slots)
	text += "\n" + strings.Join(r.notes, "\n") + "\n\n"
	for _, cells := range r.headlines {
		what, peer, verdict := cells[0], cells[1], cells[2]
		if r.noisy {
			verdict += ", on a busy machine"
		}
		text += "<!-- headline " + strings.TrimSpace(row(what, peer, verdict)) + " -->\n"
	}
	return text, err
}

var blankLines = regexp.MustCompile(`\n{3,}`)

// fill runs a template. With nil slots it gives the prose alone.
func fill(name string, slots map[string]string) (string, error) {
	t, err := template.ParseFS(templates, "templates/"+name+".md")
	if err != nil {
		return "", err
	}
	missing := "missingkey=error"
	if slots == nil {
		missing = "missingkey=zero"
	}
	var text strings.Builder
	err = t.Option(missing).Execute(&text, slots)
	return strings.TrimSpace(blankLines.ReplaceAllString(text.String(), "\n\n")) + "\n", err
}

// withHeadlines returns README's text with the headline rows of a page.
func withHeadlines(readme, page string) (string, error) {
	at := readmePattern.FindStringSubmatchIndex(readme)
	if at == nil {
		return "", fmt.Errorf("%s has lost the comments that mark its figures: they must match %s", readmePath, readmePattern)
	}
	rows := "\n| Case | Peer | Millrace is |\n|---|---|---|\n"
	for _, match := range headlinePattern.FindAllStringSubmatch(page, -1) {
		rows += match[1] + "\n"
	}
	return readme[:at[3]] + rows + "\n" + readme[at[4]:], nil
}

// write puts the page, some plots and README under root.
func (p *page) write(root string, plots map[string][]byte) error {
	text, err := p.markdown()
	if err != nil {
		return err
	}
	old, err := os.ReadFile(readmePath)
	if err != nil {
		return err
	}
	readme, err := withHeadlines(string(old), text)
	if err != nil {
		return err
	}
	files := map[string][]byte{pagePath: []byte(text), readmePath: []byte(readme)}
	for name, plot := range plots {
		files[filepath.Join(filepath.Dir(pagePath), plotFolder, name)] = plot
	}
	for name, contents := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, contents, 0o666); err != nil {
			return err
		}
	}
	return nil
}
