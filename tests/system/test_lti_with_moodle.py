"""LTI launches in a dataset that is synced from a synthetic Moodle database."""

import httpx

from tellwhy.core.clock import get_utc_now
from tests.support.in_process import run_in_process
from tests.support.moodle.synthetic_site import SyntheticSite
from tests.support.predictions.lti_platform import MockPlatform
from tests.support.predictions.school import School
from tests.support.processes import run_postgres


def test_launches_follow_the_membership_in_moodle(tmp_path):
    with (
        run_postgres() as moodle,
        run_in_process(tmp_path, log_error_messages=True) as server,
        MockPlatform(server.url) as platform,
    ):
        options = {"course_count": 3, "finished_course_count": 2, "log_row_count": 6000}
        site = SyntheticSite(
            moodle.url, get_utc_now(), student_count=120, **options
        ).create_tables()
        course = site.simulation.courses.filter(is_finished=False).row(0, named=True)
        api, school = server.api, School(server.api, None)
        connector = {"kind": "moodle", "url": moodle.url, "timezone": "UTC", "watch": False}
        api.request("PUT", f"{school.url}/connectors/lms", json=connector)
        api.run_job(f"{school.url}/connectors/lms/syncs")
        school.score_courses([course["shortname"]], school.train_model(), publish=True)
        school.set_sharing(students=True)
        link = server.run_cli("lti", "register", school.dataset).stdout.strip()
        httpx.get(platform.build_initiation_url(link), timeout=60).raise_for_status()

        def launch_as(user_id, role="Instructor"):
            return platform.launch_tool(
                str(user_id), role, context={"id": str(course["course_id"])}
            )

        def count_students(user_id):
            return launch_as(user_id).raise_for_status().text.count('class="student-name"')

        def delete_membership(user_id):
            statement = f"DELETE FROM mdl_groups_members WHERE userid = {user_id}"
            site.loader.execute_statements([statement])
            api.run_job(f"{school.url}/connectors/lms/syncs")

        scored = {row["student"] for row in school.list_published()}
        group = site.simulation.enrolments.filter(group_id=course["first_group_id"])
        members = [user_id for user_id in group["user_id"] if f"S{1_000_000 + user_id}" in scored]
        assert count_students(course["teacher_id"]) == len(scored)
        assert 1 < count_students(course["assistant_id"]) == len(members) < len(scored)
        assert f"Your outlook in {course['shortname']}" in launch_as(members[0], "Learner").text

        delete_membership(members[0])
        assert count_students(course["assistant_id"]) == len(members) - 1
        delete_membership(course["assistant_id"])
        assert launch_as(course["assistant_id"]).status_code == 403
