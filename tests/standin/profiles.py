"""How the generations of server differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    name: str
    is_java: bool = False
    """Nested batch replies with status 200, no jobs, refused windows, no duplicate check on properties."""
    is_oldest: bool = False
    """`resolution`, no thumbnail of an instance, and unset placeholders left on the command line."""
    signs_path: bool = True
    is_monorepo: bool = False
    """Terms in pages of 20 that anyone may create twice; 500 for tags, and for a dot without `user`."""
    has_algo_field: bool = True
    thumbnail_needs_login: bool = False

    def class_of(self, kind):
        return f"be.cytomine.{'domain.' * self.is_java}{kind}"


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("grails-3.0", is_oldest=True),
        Profile("grails"),
        Profile("java-4", is_java=True),
        Profile("java-5", is_java=True, has_algo_field=False, thumbnail_needs_login=True),
        Profile(
            "monorepo",
            is_java=True,
            signs_path=False,
            is_monorepo=True,
            has_algo_field=False,
            thumbnail_needs_login=True,
        ),
    )
}
