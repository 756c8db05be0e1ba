"""Generates the name tagger's examples: filled templates, and real text with names inserted."""

import random
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from zlib import crc32

from faker import Faker
from faker.config import AVAILABLE_LOCALES
from faker.providers.person.en_US import Provider as UsPersonProvider

from medroute_core.datasets.forum import ForumDataset
from medroute_core.text.word_frequency import get_zipf_frequency
from medroute_core.text.word_lists import read_word_list

type Example = list[tuple[str, str]]
"""Consecutive pieces of text, each with its label."""

_DATA_DIRECTORY = Path(__file__).with_name("data")
_WORDS = tomllib.loads((_DATA_DIRECTORY / "tagger_words.toml").read_text("utf-8"))
_LABEL_BY_SLOT = {
    **dict.fromkeys(["name", "first", "last", "foreign_name"], "name"),
    **dict.fromkeys(["address", "street"], "address"),
}
_CODE_CHARACTERS = {"a": ascii_lowercase, "A": ascii_uppercase, "0": digits}
_SLOT = re.compile(r"\{(\w+)\}")
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=\S)|(?<=[。！？])|\n")
_LATIN_TEXT = re.compile(r"[\x00-\u024f\u1e00-\u1eff]+")
_ENGLISH_LOCALES = ("en_US", "en_GB", "en_IN", "en_AU", "en_CA", "en_IE", "en_NZ", "en_NG")


def is_training_text(text: str) -> bool:
    """Half of each public corpus is reserved for `benchmarks/masking.py`."""
    return crc32(text.encode()) % 2 == 0


def read_sentences(directories: Iterable[Path]) -> list[str]:
    texts = {
        text
        for directory in directories
        for consultation in ForumDataset(directory).iter_consultations()
        if is_training_text(consultation.question) and consultation.split != "test"
        for text in (consultation.question, consultation.full_answer)
    }
    sentences = {part.strip() for text in texts for part in _SENTENCE_BOUNDARY.split(text)}
    return sorted(sentence for sentence in sentences if 8 < len(sentence) < 300)


class ExampleGenerator(ABC):
    language: str
    separators: tuple[str, ...]
    person_reference: re.Pattern[str]
    """A phrase of a real sentence that a name can replace."""

    def __init__(self, sentences: list[str], rng: random.Random) -> None:
        self.rng, self.sentences = rng, sentences
        lines = read_word_list(_DATA_DIRECTORY / f"names_{self.language}_train.txt")
        self._templates = [line.replace("\\n", "\n") for line in lines]
        self._person_sentences = list(filter(self.person_reference.search, sentences))
        self.slots: dict[str, Callable[[], str]] = {
            slot: partial(rng.choice, values.split("|"))
            for slot, values in _WORDS[self.language].items()
        }
        self.slots |= {
            "sentence": partial(rng.choice, sentences),
            "age": lambda: str(rng.randint(1, 90)),
            "number": lambda: str(rng.choice([rng.randint(1, 40), 5 * rng.randint(1, 200)])),
            "numbers": lambda: rng.choice([" ", ", ", "-", "/", " "]).join(
                str(rng.randrange(10 ** rng.randint(1, 4))) for _ in range(rng.randint(2, 5))
            ),
            "code": lambda: re.sub(
                "[aA0]",
                lambda match: rng.choice(_CODE_CHARACTERS[match[0]]),
                rng.choice(["A000000", "aa0-aaaa", "AA-00000", "aaa0", "AAAA", "A00.0", "0a0a0a"]),
            ),
            "digits": lambda: str(rng.randrange(10 ** rng.randint(5, 16))),
        }

    def generate_example(self) -> Example:
        example: Example = []
        for _ in range(self.rng.choice([1, 1, 2, 2, 3])):
            example += [*self._generate_sentence(), (self.rng.choice(self.separators), "other")]
        if self.rng.random() < 0.1:  # A text that is cut off, or is still being typed.
            sentence = self.rng.choice(self.sentences)
            example.append((sentence[: self.rng.randint(2, min(40, len(sentence)))], "other"))
        return example

    @abstractmethod
    def make_person_template(self, reference: str) -> str: ...

    def _generate_sentence(self) -> Example:
        draw = self.rng.random()
        if draw < 0.45:
            return [(self.rng.choice(self.sentences), "other")]
        if draw < 0.9:
            return self._fill_template(self.rng.choice(self._templates))
        sentence = self.rng.choice(self._person_sentences)
        match = self.rng.choice(list(self.person_reference.finditer(sentence)))
        return [
            (sentence[: match.start()], "other"),
            *self._fill_template(self.make_person_template(match[0])),
            (sentence[match.end() :], "other"),
        ]

    def _fill_template(self, template: str) -> Example:
        return [
            (self.slots[part](), _LABEL_BY_SLOT.get(part, "other"))
            if index % 2
            else (part, "other")
            for index, part in enumerate(_SLOT.split(template))
        ]


class EnglishGenerator(ExampleGenerator):
    language, separators = "english", (" ", " ", " ", " ", "\n", " - ")
    person_reference = re.compile(
        r"\b(?:s?he|him|his|(?:my|your|the) (?:son|daughter|wife|husband|boyfriend|girlfriend"
        r"|mother|father|mom|dad|friend|partner|doctor|therapist|child|patient))\b(?!')",
        re.I,
    )

    def __init__(
        self, forum_sentences: list[str], reference_sentences: list[str], rng: random.Random
    ) -> None:
        """`reference_sentences` name no person. Forum sentences that may name one are dropped."""
        from drug_named_entity_recognition.drugs_finder import drug_variant_to_canonical

        Faker.seed(rng.random())
        self.rng = rng
        self._first_names, self._last_names, self._streets, self._addresses, cities = (
            self._sample_faker(method, count)
            for method, count in (
                ("first_name", 1500),
                ("last_name", 1500),
                ("street_address", 300),
                ("address", 300),
                ("city", 100),
            )
        )
        known_names = {
            name.lower()
            for names in (*self._first_names[0], *self._last_names[0])
            for name in names
        }

        def may_name_person(sentence: str) -> bool:
            return bool(re.search(r"\b(?:dr|mrs?|ms)\b", sentence, re.I)) or any(
                word.lower() in known_names
                and get_zipf_frequency(word.lower()) < (5.4 if word.istitle() and index else 4.2)
                for index, word in enumerate(re.findall(r"\w+", sentence))
            )

        forum_sentences = [text for text in forum_sentences if not may_name_person(text)]
        super().__init__(forum_sentences * 2 + reference_sentences, rng)
        drugs = sorted(name for name in drug_variant_to_canonical if name.isalpha())
        known_drugs = [name for name in drugs if get_zipf_frequency(name) > 1]
        drugs, known_drugs = (
            [name for name in names if name not in known_names] for names in (drugs, known_drugs)
        )
        all_names = {
            name.lower()
            for pools in (self._first_names, self._last_names)
            for name in chain(*chain(*pools))
        }
        self.drug_names = [
            name for name in drugs if name not in all_names and get_zipf_frequency(name) < 4
        ]
        """The drug names that are neither personal names nor common words."""
        self.common_names = {name.lower() for name in UsPersonProvider.first_names} | set(
            _WORDS["english"]["word_name"].lower().split("|")
        )
        short_sentences = [text for text in forum_sentences if len(text) < 90]
        conditions = [
            match[1]
            for text in reference_sentences
            if (match := re.fullmatch(r"What (?:is \(are\)|causes) (.{3,45}?) ?\?", text))
        ]
        words = {word for text in reference_sentences for word in re.findall("[a-z]{4,}", text)}
        terms = sorted(word for word in words - known_names if get_zipf_frequency(word) < 4.5)
        self.terms = terms
        faker, word_name = Faker(), self.slots["word_name"]
        self.slots |= {
            "first": lambda: rng.choices(
                [partial(self._choose_name, self._first_names), faker.first_name, word_name],
                [70, 26, 4],
            )[0](),
            "last": lambda: (
                faker.last_name() if rng.random() < 0.25 else self._choose_name(self._last_names)
            ),
            "term": partial(rng.choice, terms),
            "capitalized_term": lambda: rng.choice(terms).title(),
            "name": self._generate_name,
            "street": lambda: self._choose_value(self._streets),
            "address": self._generate_address,
            "city": lambda: self._choose_value(cities),
            "country": faker.country,
            "clause": lambda: _lowercase_first(rng.choice(short_sentences).rstrip(".?!")),
            "heading": lambda: " ".join(rng.choice(short_sentences).split()[:5]).title(),
            "condition": lambda: rng.choice([str, str.lower])(rng.choice(conditions)),
            "drug": lambda: rng.choice([str, str.title, str.title])(
                rng.choice(rng.choice([drugs, known_drugs, known_drugs]))
            ),
            "eponym": self._generate_eponym,
            "hospital": lambda: rng.choice(
                ["{} Hospital", "{} Medical Center", "{} Clinic", "{} General", "{} Health"]
            ).format(rng.choice([self._choose_value(cities), "Mercy", "St. Mary's", "Mayo"])),
            "organization": lambda: rng.choice(["{} Inc.", "{} Group", "the {} Trust"]).format(
                rng.choice([faker.word(), faker.bs().split()[-1], rng.choice(drugs)]).title()
            ),
            "date": lambda: faker.date(rng.choice(["%B %d, %Y", "%d/%m/%Y", "%d %b %Y", "%F"])),
            "year": faker.year,
            "month": faker.month_name,
            "weekday": faker.day_of_week,
            "phone": faker.phone_number,
        }

    def generate_example(self) -> Example:
        example, draw = super().generate_example(), self.rng.random()
        if draw < 0.16:
            return [(text.lower(), label) for text, label in example]
        if draw < 0.18:
            return [(text.upper(), label) for text, label in example]
        if draw < 0.26:
            return [(re.sub(r"[a-z]\w+", self._add_noise, text), label) for text, label in example]
        return example

    def make_person_template(self, reference: str) -> str:
        name = self.rng.choice(["{first}", "{first}", "{name}", "{title} {last}"])
        if reference.lower() == "his":
            return f"{name}'s"
        if " " in reference and self.rng.random() < 0.5:
            return self.rng.choice([f"{reference} {name}", f"{reference}, {name},"])
        return name

    def _add_noise(self, word: re.Match[str]) -> str:
        """Capitalize or misspell some words: neither makes a word a name."""
        draw, index = self.rng.random(), self.rng.randrange(len(word[0]))
        if draw < 0.2 and not word.string[: word.start()][-1:].isalpha():
            return word[0].title()
        return word[0][:index] + word[0][index + 1 :] if draw > 0.9 else word[0]

    def _sample_faker(self, method: str, count: int) -> tuple[list[list[str]], list[list[str]]]:
        """Return the Latin-script values of each English locale, and of each other locale."""
        english, others = [], []
        for locale in AVAILABLE_LOCALES:
            with suppress(AttributeError):
                generate = getattr(Faker(locale, use_weighting=False), method)
                values = sorted({generate() for _ in range(count)})
                if len(values := list(filter(_LATIN_TEXT.fullmatch, values))) > 30:
                    (english if locale in _ENGLISH_LOCALES else others).append(values)
        return english, others

    def _choose_value(self, pools: tuple[list[list[str]], list[list[str]]]) -> str:
        return self.rng.choice(self.rng.choice(self.rng.choice(pools)))

    def _choose_name(self, pools: tuple[list[list[str]], list[list[str]]]) -> str:
        """Splice two names at times, so that a name that no list has is still a name."""
        name, other = self._choose_value(pools), self._choose_value(pools)
        if self.rng.random() < 0.35 and name.isalpha() and other.isalpha():
            return name[: self.rng.randint(2, 4)] + other[-self.rng.randint(2, 4) :].lower()
        return name

    def _generate_name(self) -> str:
        forms = ["F L"] * 10 + ["F", "F", "F I. L", "F I L", "F I.", "F I.", "F I", "I. L"]
        form = self.rng.choice([*forms, "F F L", "F L-L", "L, F", "L"])
        generators = {
            "F": self.slots["first"],
            "L": self.slots["last"],
            "I": lambda: self.slots["last"]()[0],
        }
        return re.sub("[FLI]", lambda match: generators[match[0]](), form)

    def _generate_address(self) -> str:
        street, rng = self._choose_value(self._streets), self.rng
        unit = rng.choice(["", "", f" Apt. {rng.randint(1, 999)}", f" Suite {rng.randint(1, 999)}"])
        parts = [street + unit, self.slots["city"](), self.slots["country"]()]
        address = rng.choice(
            [
                self._choose_value(self._addresses),
                self._choose_value(self._addresses),
                "\n".join(parts[: rng.randint(1, 3)])
                + rng.choice(["", f" {rng.randrange(99999)}"]),
                f"Flat {rng.randint(1, 40)}, {street}",
            ]
        )
        return address.replace("\n", rng.choice(["\n", ", ", ", ", " "]))

    def _generate_eponym(self) -> str:
        name, noun = self.slots["eponym_name"](), self.slots["eponym_noun"]()
        other_name = self._choose_value(self._last_names)
        forms = [f"{name}'s", f"{name}s", f"{name}'s {noun}", f"{name} {noun.title()}"]
        return self.rng.choice([*forms, f"{other_name} {noun}", f"{other_name}'s {noun}"])


class ChineseGenerator(ExampleGenerator):
    language, separators = "chinese", ("", "", " ", "，", "\n")
    person_reference = re.compile(
        "(?<!其)[他她](?!们)|我?(?:儿子|女儿|老公|老婆|妈妈|爸爸|父亲|母亲)"
    )

    def __init__(self, sentences: list[str], rng: random.Random) -> None:
        titled_name = re.compile(
            r"(?<=\w)(?<![你您的问请谢好])(?:主任|教授|大夫|老师|院长|医生[您你好])|姓名|我叫|先生|女士|\*"
        )
        super().__init__([text for text in sentences if not titled_name.search(text)], rng)
        self._faker = faker = Faker("zh_CN")
        rare_surname = Faker("zh_CN", use_weighting=False).last_name
        clauses = [part for text in self.sentences for part in re.split("[，。？！, ]", text)]
        self.slots |= {
            "last": lambda: rng.choice([faker.last_name, faker.last_name, rare_surname])(),
            "name": lambda: self.slots["last"]() + self._draw("given", rng.choice([1, 2, 2])),
            "first": lambda: rng.choice(
                [
                    self._draw("given", 2),
                    2 * self._draw("given", 1),
                    rng.choice("小小老") + faker.last_name(),
                    rng.choice("小阿") + self._draw("given", 1),
                ]
            ),
            "address": self._generate_address,
            "term": partial(rng.choice, [clause for clause in clauses if 1 < len(clause) < 7]),
            "foreign_name": lambda: self._draw("transliteration", rng.randint(2, 4)),
            "clause": partial(rng.choice, [clause for clause in clauses if len(clause) > 3]),
            "city": faker.city_name,
            "hospital": lambda: (
                faker.city_name() + rng.choice(["市人民医院", "协和医院", "中医院"])
            ),
            "phone": faker.phone_number,
        }

    def make_person_template(self, reference: str) -> str:
        prefix = reference if len(reference) > 1 and self.rng.random() < 0.6 else ""
        return prefix + self.rng.choice(["{name}", "{name}", "{first}"])

    def _draw(self, kind: str, count: int) -> str:
        return "".join(self.rng.choices(_WORDS["chinese"][f"{kind}_characters"], k=count))

    def _generate_address(self) -> str:
        rng, faker = self.rng, self._faker

        def name_place(*suffixes: str) -> str:
            name = rng.choice([self._draw("place", 2), self._draw("given", 2), faker.city_name()])
            return name + rng.choice(suffixes)

        regions = [faker.province(), f"{faker.city_name()}市", name_place("区", "区", "县", "镇")]
        street = f"{name_place('路', '街', '大道', '巷', '胡同', '东路')}{rng.randint(1, 999)}号"
        estate = name_place("小区", "花园", "家园", "苑", "公寓", "大厦", "新村")
        unit = rng.choice(["{}栋{}单元{}室", "{}号楼{}-{}", "{}幢{}0{}", "{}栋"]).format(
            rng.randint(1, 30), rng.randint(1, 6), rng.randint(101, 2000)
        )
        village = f"{name_place('乡', '镇')}{name_place('村')}{rng.randint(1, 12)}组"
        details = [street, street, street + estate + unit, estate + unit, street + unit, village]
        return "".join(regions[rng.randint(0, 3) :]) + rng.choice(details)


def _lowercase_first(text: str) -> str:
    return text if text.startswith(("I ", "I'")) else text[:1].lower() + text[1:]
