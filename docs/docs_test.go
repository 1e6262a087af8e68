// Package docs_test keeps the manual true to the code.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files returns the text of each file in the repository with the given extension.
func files(t *testing.T, ext string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	require.NoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ext {
			return err
		}
		text, err := os.ReadFile(path)
		texts[path] = string(text)
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEveryGoBlockIsQuotedFromCompiledCode(t *testing.T) {
	var source strings.Builder
	for _, code := range files(t, ".go") {
		source.WriteString(squeeze(code) + "\n")
	}
	for path, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			assert.True(t, strings.Contains(source.String(), squeeze(block[1])), "%s has code that no Go file has:\n%s", path, block[1])
		}
	}
}

func TestEveryLinkHasItsTarget(t *testing.T) {
	pages := files(t, ".md")
	for path, page := range pages {
		page = regexp.MustCompile("(?s)```.*?```|`.*?`").ReplaceAllString(page, "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, path)
			if link[2] != "" {
				assert.Regexp(t, "(?mi)^#+ "+strings.ReplaceAll(link[2], "-", "[ -]")+"$", pages[target], "%s links to %s", path, link[0])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := files(t, ".md")
	for path := range pages {
		if dir, name := filepath.Split(path); filepath.Base(dir) == "docs" {
			assert.Contains(t, pages[filepath.Join("..", "README.md")], "(docs/"+name+")")
		}
	}
}
