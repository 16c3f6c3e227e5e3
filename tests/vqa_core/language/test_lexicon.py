import pytest

from vqa_core.errors import InputError
from vqa_core.language.lexicon import Lexicon, built_in_entries, read_entries
from vqa_core.program import parse_program
from vqa_core.question import Question

LEXICON = Lexicon(built_in_entries())


@pytest.mark.parametrize(
    ("plural", "singular"),
    [("buses", "bus"), ("puppies", "puppy"), ("policemen", "policeman"), ("tree leaves", "tree leaf"), ("toys", "toy")],
)
def test_plurals_go_both_ways(plural, singular):
    assert (LEXICON.singular(plural), LEXICON.plural(singular)) == (singular, plural)


def test_glasses_are_not_a_glass():
    assert LEXICON.categories("glasses") == {"accessory"}


def test_categories_are_transitive():
    assert LEXICON.categories("puppies") == {"dog", "animal"}


def test_a_users_file_extends_the_lexicon(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeff[categories]\r\nDog = "Beagle, pug,"\r\n[attributes]\r\ncolor = ["mauve"]\r\n')
    lexicon = Lexicon(built_in_entries(), read_entries(path))
    assert lexicon.categories("beagles") == lexicon.categories("poodle") == {"dog", "animal"}
    assert lexicon.heads("attributes", "mauve") == ("color",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[catgories]", "Did you mean 'categories'"),
        ("[plurals]\nox = 3", "must list words"),
        ("a = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_entries(tmp_path / "mine.toml")


def test_training_questions_teach_types_and_members():
    shown = [
        ("select: furniture -> filter color: not(mauve) -> query: name", "futons"),
        ("select: cup -> choose color: red|puce", "red"),
        ("select: scene -> query: place", "bazaar"),
    ]
    questions = [Question("1", "1", "", answer, parse_program(text)) for text, answer in shown]
    assert LEXICON.learn(questions) == {
        "attributes": {"color": ["mauve", "puce"]},
        "categories": {"furniture": ["futon"], "venue": ["bazaar"]},
    }


def test_it_covers_gqas_words(samples):
    def words(name):
        return (samples / "gqa-words" / f"{name}.txt").read_text().splitlines()

    assert [name for name in words("names") if LEXICON.lemma(name) not in LEXICON.names] == []
    for section in ("attributes", "relations"):
        assert [word for word in words(section) if not LEXICON.heads(section, word)] == []
